"""A click model: embedding tables, their dot products, and a small dense head."""

import functools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from optlab import ops, random, sparse
from optlab.arrays import tree
from optlab.arrays.backend import Array
from optlab.arrays.bundle import Bundle
from optlab.arrays.conversion import like
from optlab.arrays.linalg import machine_epsilon
from optlab.arrays.tree import Tree
from optlab.core.hyper import hyper
from optlab.core.layers import hessian
from optlab.core.optimizer import Optimizer
from optlab.core.registry import OptimizerLike
from optlab.dialects.catalog import create
from optlab.problems import click_data
from optlab.problems.layers import sigmoid
from optlab.problems.model import Model, by_name
from optlab.sparse.eligibility import objection
from optlab.sparse.indexing import host, library, sum_at
from optlab.sparse.interaction import pair_indices
from optlab.sparse.keys import distinct
from optlab.sparse.transport import TRANSPORTS, carry
from optlab.training import CompositeLearner, Learner


class Click(Model):
    """Predict synthetic clicks from one id in each of several fields, a few of them very common.

    Each field has a table. An example's vectors and their dot products feed one tanh layer, and
    the loss is the cross-entropy. An optimizer given to `run` trains the tables, row by row if it
    can, and AdamW trains the head. A learner is used as it is.
    """

    name = "click"
    backends = ("numpy", "torch", "jax")

    fields: int = hyper(4, "How many tables there are, each with one id an example.", at_least=2)
    rows: int = hyper(1000, "Rows in each table.", at_least=1)
    width: int = hyper(8, "Columns in each table.", at_least=1)
    hidden: int = hyper(16, "Units in the head.", at_least=1)
    skew: float = hyper(1.1, "Id k is drawn in proportion to (k + 1) ** -skew.", at_least=0)
    batch_size: int = hyper(128, "Examples a step.", at_least=1)
    output_concat: bool = hyper(True, "Whether the head sees the vectors as well as the products.")
    self_interaction: bool = hyper(False, "Whether each vector is also multiplied by itself.")
    output_padding: int = hyper(0, "Columns of zeros after the products.", at_least=0)
    pooling: str = hyper("none", "'sum' adds the products up.", choices=("none", "sum"))
    transport: str | None = hyper(None, "How rows and gradients travel.", choices=TRANSPORTS)
    lazy: bool = hyper(True, "Whether the tables' optimizer steps only the rows of the batch.")
    head_lr: float = hyper(0.01, "The rate of the head's AdamW.", at_least=0)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if self.pooling == "sum" and self.output_padding:
            raise ValueError("pooling='sum' gives one column. Leave output_padding at 0.")

    @property
    def title(self) -> str:
        return "Synthetic clicks"

    @functools.cached_property
    def data(self) -> click_data.Clicks:
        """Where the examples come from, with each id's `frequency` and true `effect`."""
        return click_data.Clicks(self.seed, self.fields, self.rows, self.skew)

    def initial(self) -> Tree:
        inputs = self._interact(np.zeros((1, self.fields, self.width))).shape[1]
        normal = functools.partial(random.normal, self.seed)
        shape = (self.rows, self.width)
        return {
            "tables": [normal(shape, std=0.05, name=f"tables/{k}") for k in range(self.fields)],
            "head": {
                "weight": normal((inputs, self.hidden), std=inputs**-0.5, name="head/weight"),
                "bias": np.zeros(self.hidden),
                "out_weight": normal(self.hidden, std=self.hidden**-0.5, name="head/out_weight"),
                "out_bias": np.zeros(()),
            },
        }

    def draw(self, step: int) -> Tree:
        return self.data.examples(self.batch_size, "training", step)

    def steady(self) -> Self:
        """Nothing is rounded in transport either."""
        return self.replace(transport=None) if self.transport else self

    def one_pass(self, backend: str | None = None) -> Iterator[tuple[Tree, int]]:
        """The clicks never end, so 16,384 of them stand for the training data."""
        for step in range(64):
            yield self.put(self.data.examples(256, "training", step), backend), 256

    def held_out(self) -> Tree:
        return self.data.examples(8192, "validation", 0)

    def loss(self, params: Tree, batch: Tree) -> Array:
        return self.metrics(params, batch)["loss"]

    def metrics(self, params: Tree, batch: Tree) -> dict[str, Array]:
        logit = _head(params["head"], self._interact(self._vectors(params, batch)))[1]
        right = like((logit > 0) == (batch["clicked"] > 0), logit)
        return {"loss": _cross_entropy(logit, batch["clicked"]), "accuracy": ops.mean(right)}

    def objective(self, params: Tree, batch: Tree) -> tuple[Array, Tree]:
        """The loss and its gradients, with `Rows` for the tables. By hand, so numpy has them."""
        return self._backpropagate(params, batch, self.transport)

    def hvp(self, params: Tree, batch: Tree, vectors: Tree) -> Tree:
        """The Hessian times a tree like the parameters, by differences of the gradient."""
        w, v = tree.flatten(params), by_name(vectors, params)

        def gradient(at: Bundle) -> Bundle:
            moved = tree.rebuild(params, dict(zip(w, at.parts, strict=True)))
            grads = self._backpropagate(moved, batch, None)[1]
            pairs = zip(grads["tables"], moved["tables"], strict=True)
            grads["tables"] = [g.dense_like(table) for g, table in pairs]
            return Bundle(tree.flatten(grads).values())

        resolution = max(map(machine_epsilon, w.values()))
        product = hessian.product(gradient, Bundle(w.values()), Bundle(map(v.get, w)), resolution)
        return tree.rebuild(params, dict(zip(w, product.parts, strict=True)))

    def learner(self, tables: OptimizerLike = "adagrad", /, **hyperparameters: Any) -> Any:
        """The composite learner with this optimizer on the tables and AdamW on the head."""
        opt = create(tables, **hyperparameters)
        opt = sparse.RowWise(opt) if self.lazy and not objection(opt) else opt
        return CompositeLearner(
            learners={"tables": Learner(opt), "head": Learner(create("adamw", lr=self.head_lr))},
            rules=[("tables/.*", "tables"), ("head/.*", "head")],
        )

    def prepare(self, optimizer: Any) -> Any:
        return self.learner(optimizer) if isinstance(optimizer, Optimizer) else optimizer

    def _vectors(self, params: Tree, batch: Tree) -> Array:
        """The batch's rows, as [batch, fields, width]."""
        rows = [sparse.lookup(w, batch["ids"][:, k]) for k, w in enumerate(params["tables"])]
        return library(rows[0]).stack(rows, 1)

    def _interact(self, x: Array) -> Array:
        """What the head sees: the vectors side by side, then their products."""
        flat = x.reshape(len(x), -1) if self.output_concat else None
        if self.pooling == "none":
            options = self.self_interaction, self.output_padding
            return sparse.dot_feature_interaction([x], flat, *options)
        pooled = sparse.dot_feature_interaction([x], pooling="sum")
        return pooled if flat is None else library(x).concatenate([flat, pooled], 1)

    def _through_interaction(self, x: Array, upstream: Array) -> Array:
        """The gradient at the vectors x, from that at `_interact(x)`."""
        batch, count, width = x.shape
        first = count * width * self.output_concat
        i, j = pair_indices(count, self.self_interaction and self.pooling == "none")
        # The product of xᵢ and xⱼ passes xⱼ back to xᵢ, and xᵢ to xⱼ.
        partners = np.zeros((len(i), count, count))
        partners[np.arange(len(i)), i, j] += 1
        partners[np.arange(len(i)), j, i] += 1
        if self.pooling == "sum":
            partners = partners.sum(0, keepdims=True)
        products = upstream[:, first : first + len(partners)]
        weights = products @ like(partners.reshape(len(partners), -1), x)
        g = weights.reshape(batch, count, count) @ x
        return g + upstream[:, :first].reshape(x.shape) if first else g

    def _backpropagate(self, params: Tree, batch: Tree, transport: str | None) -> Any:
        head, clicked = params["head"], batch["clicked"]
        x = carry(self._vectors(params, batch), transport)
        z = self._interact(x)
        h, logit = _head(head, z)
        d_logit = (sigmoid(logit) - clicked) / len(clicked)
        d_layer = d_logit[:, None] * head["out_weight"] * (1 - h**2)
        d_x = self._through_interaction(x, d_layer @ head["weight"].T)
        ids = host(batch["ids"])
        return _cross_entropy(logit, clicked), {
            "tables": [_as_received(ids[:, k], d_x[:, k], transport) for k in range(self.fields)],
            "head": {
                "weight": z.T @ d_layer,
                "bias": d_layer.sum(0),
                "out_weight": d_logit @ h,
                "out_bias": d_logit.sum(),
            },
        }


def _head(head: Tree, z: Array) -> tuple[Array, Array]:
    h = ops.tanh(z @ head["weight"] + head["bias"])
    return h, h @ head["out_weight"] + head["out_bias"]


def _cross_entropy(logit: Array, clicked: Array) -> Array:
    return ops.mean(library(logit).logaddexp(logit, ops.zeros_like(logit)) - clicked * logit)


def _as_received(ids: Array, grads: Array, transport: str | None) -> sparse.Rows:
    """A table's gradient as its owner receives it: repeats are summed before they travel."""
    if transport is None:
        return sparse.Rows(ids, grads)
    unique = distinct(ids, ids)
    return sparse.Rows(unique.keys, carry(sum_at(unique.inverse, grads, len(ids)), transport))
