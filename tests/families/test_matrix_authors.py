"""The rules that tell rows from columns, against recordings of their authors' code."""

import json
import pathlib

import numpy as np
import pytest
from helpers import assert_close
from matrix_inputs import digest, gradients, ours, parameters, rates

import optlab

CASES = json.loads((pathlib.Path(__file__).parent / "data/matrix_authors.json").read_text())[
    "cases"
]
# Each rule's docstring gives the reason.
OUR_OWN_DEFAULTS = {
    "muon": {"lr", "weight_decay"},
    "adamuon": {"lr", "weight_decay"},
    "sgdp": {"momentum"},
    "kron": {"momentum", "eps", "max_rms"},
}


def with_first_step_skipped(case):
    """Our SOAP, made to keep nothing from its first gradient but the statistics and the bases."""
    opt = optlab.create("soap", lr=rates(case), **case["options"])
    params, (first, *rest) = parameters(case), gradients(case)
    flat = opt.state_dict(opt.step(params, first, opt.init(params))[1])
    flat |= {key: np.zeros_like(x) for key, x in flat.items() if key.endswith(("/m", "/v"))}
    state = opt.load_state_dict(flat, params)
    for grads in rest:
        params, state = opt.step(params, grads, state)
    return params


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_maths_is_the_authors(case):
    after = with_first_step_skipped(case) if case["name"] == "soap" else ours(case)
    # AdaMuon's authors add 1e-7 to the norm of a matrix of signs.
    assert_close(digest(after), case["digest"], 1e-8 if case["name"] == "adamuon" else 1e-11)


@pytest.mark.parametrize("case", [c for c in CASES if c["defaults"]], ids=lambda c: c["name"])
def test_the_defaults_are_the_authors(case):
    settings = optlab.create(case["name"]).settings
    differing = {key for key, x in case["defaults"].items() if settings[key] != x}
    assert differing == OUR_OWN_DEFAULTS.get(case["name"], set())
