"""The GRU and the transformer, against torch's own modules."""

import itertools

import jax
import numpy as np
import pytest
import torch
from helpers import BACKENDS, assert_close, on
from torch import nn

import optlab
from optlab.arrays import tree
from optlab.problems import gru, scale_tril

TINY = {"text": "to be, or not to be? " * 9, "width": 8, "context": 5, "batch_size": 4, "layers": 1}


def torch_gru(layers, bias, batch_first, bidirectional):
    torch.manual_seed(0)
    module = nn.GRU(3, 4, layers, bias, batch_first, bidirectional=bidirectional).double()
    x = torch.randn(5, 2, 3).double()
    h0 = torch.randn(layers * (1 + bidirectional), 5 if batch_first else 2, 4).double()
    return module, x, h0


@pytest.mark.parametrize("options", list(itertools.product([1, 3], *[[False, True]] * 3)))
def test_the_gru_and_its_gradients_match_torchs(options):
    module, x, h0 = torch_gru(*options)
    weights = dict(module.named_parameters())

    def results(output, last):
        grads = torch.autograd.grad(output.sin().sum() + last.square().sum(), [*weights.values()])
        return output.detach(), last.detach(), grads

    for inputs in ((x, h0), (x,), (x[0], h0[:, 0])):
        ours = gru(weights, *inputs, batch_first=module.batch_first)
        assert_close(results(*ours), results(*module(*inputs)))


def test_the_gru_on_jax_matches_torchs():
    module, x, h0 = torch_gru(2, True, True, True)
    ours = jax.jit(gru, static_argnums=3)(*on("jax", (dict(module.state_dict()), x, h0)), True)
    with torch.no_grad():
        assert_close(ours, module(x, h0))


def test_the_gru_names_what_does_not_fit():
    module, x, h0 = torch_gru(2, True, False, False)
    with pytest.raises(ValueError, match=r"h0 must be \(2, 2, 4\)"):
        gru(module.state_dict(), x, h0[:1])
    with pytest.raises(ValueError, match="weight_ih_l0"):
        gru(module.state_dict(), x[..., :2])


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_scaled_triangle(backend):
    x = np.array([[[1.0, 2, np.inf], [4, 5, 6]]])
    found = [scale_tril(on(backend, x), d, fill_value=-7, scale=2)[0].tolist() for d in (-1, 0, 1)]
    assert found == [
        [[-7, -7, -7], [8, -7, -7]],
        [[2, -7, -7], [8, 10, -7]],
        [[2, 4, -7], [8, 10, 12]],
    ]


def test_the_triangles_gradient_is_the_scale_where_it_keeps():
    grad = torch.func.grad(lambda x: scale_tril(x, 0, 9.0, 3.0).sum())(torch.ones(2, 2))
    assert grad.tolist() == [[3, 0], [3, 3]]


def torch_transformer(model):
    """The same network from torch's modules, at the same first values: parameters and loss."""
    first, n = model.init("torch"), model.width
    blocks = []
    for i in range(model.layers):
        block = nn.TransformerEncoderLayer(
            n, model.heads, 4 * n, 0, batch_first=True, norm_first=True
        )
        block.self_attn = nn.MultiheadAttention(n, model.heads, bias=False, batch_first=True)
        own = first[f"block{i}"]
        q, k, v, out = (own["attention"][k]["weight"] for k in ("query", "key", "value", "out"))
        block.double().self_attn.load_state_dict(
            {"in_proj_weight": torch.cat([q, k, v]), "out_proj.weight": out}
        )
        block.linear1.load_state_dict(own["up"])
        block.linear2.load_state_dict(own["down"])
        blocks.append(block)
    tables = [
        nn.Embedding.from_pretrained(first[k], freeze=False) for k in ("embedding", "position")
    ]
    head = nn.Sequential(nn.LayerNorm(n), nn.Linear(n, len(model.alphabet))).double()
    head[1].load_state_dict(first["output"])
    future = torch.ones(model.context, model.context, dtype=torch.bool).triu(1)

    def loss(batch):
        x = tables[0](batch["x"]) + tables[1].weight
        for block in blocks:
            x = block(x, future)
        return nn.functional.cross_entropy(head(x).flatten(0, 1), batch["y"].flatten())

    return nn.ModuleList([*tables, *blocks, head]).parameters(), loss


def test_adamw_on_the_transformer_follows_torch_optim():
    model, settings = optlab.problem("transformer", batch_size=8), {"lr": 0.01, "weight_decay": 0.1}
    parameters, loss = torch_transformer(model)
    optimizer, curve = torch.optim.AdamW(parameters, **settings), []
    for step in range(41):
        optimizer.zero_grad()
        curve.append(loss(model.batch(step)))
        curve[-1].backward()
        optimizer.step()
    run = optlab.run("adamw", model, steps=40, validate_every=40, **settings)
    assert_close(run.loss, torch.stack(curve).detach(), 1e-10)
    assert run.validation["loss"][-1] < 3.1 < 4.5 < run.validation["loss"][0]


@pytest.mark.parametrize(
    ("name", "options"), [("transformer", {"diagonal": -1}), ("gru", {"bidirectional": True})]
)
def test_torch_and_jax_give_one_run(name, options):
    model = optlab.problem(name, **TINY, dropout=0.2, validation=0, **options)
    with jax.enable_x64(False):
        runs = [optlab.run("sgd", model, 4, backend=b, lr=0.1) for b in ("torch", "jax")]
    assert_close(runs[0].loss, runs[1].loss)
    assert_close(runs[0].params, runs[1].params)


@pytest.mark.parametrize(
    ("name", "options", "reached"),
    [
        ("gru", {}, [3, 4]),
        ("transformer", {}, [3, 4]),
        ("transformer", {"diagonal": -1}, [3, 4]),
        ("transformer", {"diagonal": 1}, [2, 3, 4]),
        ("transformer", {"fill_value": 0}, [0, 1, 2, 3, 4]),
    ],
)
def test_which_predictions_a_character_reaches(name, options, reached):
    model = optlab.problem(name, **TINY, **options)
    a, b = model.predict(model.init(), torch.tensor([[0, 1, 2, 3, 4], [0, 1, 2, 5, 4]]))
    assert np.flatnonzero((a - b).abs().amax(1) > 1e-12).tolist() == reached


def test_a_scale_of_zero_leaves_queries_and_keys_no_say():
    model = optlab.problem("transformer", **TINY, scale=0)
    grads = model.objective(model.init(), model.batch(0))[1]["block0"]["attention"]
    assert not grads["query"]["weight"].any() and grads["value"]["weight"].any()


def test_the_gru_model_learns_the_same_in_either_layout():
    model = optlab.problem("gru", **TINY | {"layers": 2}, bias=False, dropout=0.1)
    other = model.replace(batch_first=False)
    assert other.batch(0)["x"].shape == (5, 4) and not any("bias" in k for k in model.init()["gru"])
    runs = [optlab.run("adam", each, 25, validate_every=25, lr=0.05) for each in (model, other)]
    assert_close(runs[0].validation, runs[1].validation, 1e-9)
    assert runs[0].validation["loss"][-1] < runs[0].validation["loss"][0] / 2


def test_a_bidirectional_gru_is_scored_only_on_what_it_cannot_read():
    model = optlab.problem("gru", bidirectional=True)
    batch = model.batch(0)
    hidden = batch["x"] == len(model.alphabet)
    assert (hidden == (batch["weight"] > 0)).all() and 0.1 < hidden.double().mean() < 0.2


def test_windows_are_the_text_and_validation_is_its_end():
    model = optlab.problem("gru", text="αβγδεζηθικ🙂ab", context=2, validation=0.2)
    batch, letters = model.batch(0), np.array(list(model.alphabet))
    windows = {"".join(letters[[*x, y[-1]]]) for x, y in zip(batch["x"], batch["y"], strict=True)}
    assert len(windows) > 5 and all(window in "αβγδεζηθικ" for window in windows)
    assert "".join(letters[model.held_out()["y"][0]]) == "ab"


def test_curvature_is_the_gradients_derivative():
    model = optlab.problem("gru", **TINY)
    params, batch, v = model.init(), model.batch(0), model.replace(seed=1).init()
    along = tree.flatten(v)

    def gradient(h):
        moved = tree.map_named(lambda name, w: w + h * along[name], params)
        return tree.flatten(model.objective(moved, batch)[1])

    up, down = gradient(1e-5), gradient(-1e-5)
    assert_close(
        model.hvp(params, batch, v),
        tree.rebuild(params, {k: (up[k] - down[k]) / 2e-5 for k in up}),
        1e-8,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "short"}, "training text has 4"),
        ({"text": "x" * 100}, "validation text has 10"),
        ({"text": b"bytes"}, "string"),
        ({"heads": 3}, "multiple"),
        ({"fill_value": np.nan}, "fill_value"),
        ({"dropout": 1}, "dropout"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        optlab.problem("transformer", **options)


def test_the_mask_keeps_its_dtype_unless_the_fill_needs_another():
    assert scale_tril(np.ones((2, 2), "float32"), scale=1 / np.sqrt(2)).dtype == "float32"
    assert scale_tril([[1, 2], [3, 4]], fill_value=-np.inf).tolist() == [[1, -np.inf], [3, 4]]
    assert scale_tril(np.ones((2, 2), "int32"), fill_value=7).dtype == "int32"


@pytest.mark.parametrize("x", ["to be", [[0, 99]], [[-1]], [[0.5]]])
def test_predict_refuses_what_is_not_in_the_alphabet(x):
    model = optlab.problem("gru", **TINY)
    with pytest.raises(ValueError, match="alphabet"):
        model.predict(model.init(), x)
