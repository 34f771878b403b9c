"""The faster forms of Shampoo, SOAP and Kron, compiled."""

from unittest import mock

import pytest
import torch
from fused_helpers import engines, face_trained
from helpers import assert_close

from optlab.codegen import fused

FORMS = {
    "eigh": ("shampoo", {"precondition_frequency": 1000}),
    "qr": ("soap", {"precondition_frequency": 2, "eigensolver": "power"}),
    "solve_triangular": ("kron", {"like": "timm", "preconditioner_update_probability": 0.5}),
}


@pytest.mark.parametrize("costly", FORMS)
def test_a_compiled_step_spares_the_work_that_the_plain_one_does(costly, monkeypatch):
    monkeypatch.setattr(fused, "_has_numba", lambda: False)
    (name, keywords), results, calls = FORMS[costly], [], []
    for is_fused in (False, True):
        spy = mock.patch.object(torch.linalg, costly, wraps=getattr(torch.linalg, costly))
        with spy as function, engines() as used:
            results += [
                face_trained(name, [(4, 4)], dtype=torch.float64, fused=is_fused, **keywords)
            ]
        calls += [function.call_count]
    assert used == {"Foreach"}
    assert calls[1] == calls[0] > 0
    assert_close(*results, 1e-11)
