"""Write matrix.json. Needs timm, Keras and pytorch_optimizer, which the tests do not.

    KERAS_BACKEND=jax PYTHONPATH=.:tests/rules python tests/rules/data/record_matrix.py

The libraries are changed only as the comments below say.
"""

import functools
import importlib.metadata
import json
import pathlib
from unittest import mock

import jax
import keras
import numpy as np
import pytorch_optimizer
import torch
from matrix_inputs import SHAPES, digest, gradients, parameters, rates
from timm.optim import create_optimizer_v2, kron, muon

from optlab.arrays.random import Random, key_of

jax.config.update("jax_enable_x64", True)
torch.set_default_dtype(torch.float64)
# timm rounds to bfloat16 in Newton-Schulz and to float32 in Kron's solve, which would hide errors.
muon.zeropower_via_newtonschulz = functools.partial(
    muon.zeropower_via_newtonschulz, dtype=torch.float64
)
kron._solve_triangular_right = lambda x, a: x @ torch.linalg.inv(a)
kron.has_dynamo = False

ALL = list(SHAPES)
SMALL = ["tall", "wide", "kernel", "depthwise", "cube", "bias", "scalar"]


def case(like, name, leaves=SMALL, *, steps=6, size=1, **options):
    return {
        "like": like, "name": name, "options": options, "leaves": leaves, "steps": steps,
        "size": size,
    }  # fmt: skip


CASES = [
    case("timm", "muon", ALL, weight_decay=0.1, adamw_lr=0.005),
    case("timm", "nmuon", ns_steps=7, eps=0.5, safety_factor=1.2, adjust_lr_fn="original"),
    case("timm", "muon", ns_coefficients="polar_express", ns_steps=8, adjust_lr_fn=None),
    case("timm", "muon", ns_coefficients="polar_express_safer", ns_steps=8),
    case("timm", "muon", ns_steps=2, scale_eps=True, eps=0.5, safety_factor=1.2),
    case("timm", "muon", conv_mode="batched", adjust_lr_fn="rms_to_rms"),
    case("timm", "muon", conv_mode="batched", normalize_spatial=False, ns_coefficients="original"),
    case("timm", "muon", ns_coefficients=[[2, -1.5, 0.5], [1.5, -0.5, 0]], ns_steps=3),
    case("timm", "adamuon", eps=0.01, betas=[0.8, 0.7], weight_decay=0.1),
    case("timm", "nadamuon", conv_mode="batched"),
    case("timm", "adamuon", adjust_lr_fn="rms_to_rms", eps=0.01),
    case("timm", "adamuon", adjust_lr_fn="rsqrt_in", conv_mode="batched"),
    case("timm", "adamuon", adjust_lr_fn=None),
    case("timm", "kron", weight_decay=0.1),
    case("timm", "kron", size=30, momentum=0.5, precond_lr=0.3),
    case("timm", "kron", size=1e-6, precond_init_scale=1e4),
    case("timm", "kron", ["bias"], steps=510),
    case("timm", "kronw", weight_decay=0.1, preconditioner_update_probability=0.4),
    case("timm", "kronc", weight_decay=0.1, preconditioner_update_probability=0.5),
    case("timm", "kron", momentum_into_precond_update=False, precond_init_scale=0.5),
    case("timm", "kron", max_size_triangular=4, min_ndim_triangular=1),
    case("timm", "kron", min_ndim_triangular=3, flatten=True),
    case("timm", "kron", flatten=True, flatten_start_dim=1, flatten_end_dim=2),
    case("timm", "kron", flatten=True, flatten_start_dim=0, flatten_end_dim=-2),
    case("timm", "kron", memory_save_mode="one_diag"),
    case("timm", "kron", memory_save_mode="smart_one_diag", min_ndim_triangular=1),
    case("timm", "kron", memory_save_mode="all_diag"),
    case("keras", "muon", size=1e-7, adam_lr_ratio=0.5, adam_weight_decay=0.3, weight_decay=0.3),
    case("keras", "muon", muon_a=1.875, muon_b=-1.25, muon_c=0.375, rms_rate=0.4, epsilon=0.1),
    case("keras", "muon", weight_decay=None, adam_weight_decay=0.3, adam_beta_1=0.5),
    case("keras", "muon", weight_decay=0.3, adam_weight_decay=None, adam_beta_2=0.5),
    case(None, "shampoo", ["tall", "wide", "bias"], eps=0.1),
]


def in_keras(case):
    variables = {k: keras.Variable(w, dtype="float64") for k, w in parameters(case).items()}
    opt = keras.optimizers.Muon(**case["options"])
    for lr, grads in zip(rates(case), gradients(case), strict=True):
        opt.learning_rate = lr
        opt.apply([jax.numpy.asarray(g) for g in grads.values()], list(variables.values()))
    return {name: w.numpy() for name, w in variables.items()}


def in_torch(case, name):
    w, options = torch.nn.Parameter(torch.tensor(parameters(case)[name])), case["options"]
    if case["name"] == "shampoo":
        opt = pytorch_optimizer.Shampoo([w], matrix_eps=options["eps"])
    else:
        opt = create_optimizer_v2([w], case["name"], lr=rates(case)[0], **options)
    for t, (lr, grads) in enumerate(zip(rates(case), gradients(case), strict=True), 1):
        opt.param_groups[0]["lr"], w.grad = lr, torch.tensor(grads[name])

        def our_probe(shape, t=t, **_):
            return Random(key_of(0, name), t).normal(torch.zeros(shape))

        with mock.patch("torch.randn", our_probe):
            opt.step()
    return np.array(w.detach().numpy())


def record(case):
    if case["like"] == "keras":
        return case | {"digest": digest(in_keras(case))}
    return case | {"digest": digest({name: in_torch(case, name) for name in case["leaves"]})}


versions = {
    "timm": "1.0.32",
    "keras": keras.__version__,
    "pytorch_optimizer": importlib.metadata.version("pytorch_optimizer"),
}
head = json.dumps({"made_by": "record_matrix.py", "versions": versions})[:-1]
lines = ",\n".join(json.dumps(record(each)) for each in CASES)
pathlib.Path(__file__).with_name("matrix.json").write_text(f'{head}, "cases": [\n{lines}\n]}}\n')
