"""Ctrl-C waits for numba to be imported and to compile, and later steps are compiled."""

import concurrent.futures
import signal
import subprocess
import sys

import pytest

from optlab.codegen import interrupts

CHILD = """
import signal, sys, warnings
import numpy as np
import optlab

# The first module is part of numba's own import, and the second is loaded by its first compilation.
moments = ["numba.core.decorators", "numba.np.arraymath"]

def interrupt(event, arguments):
    if event == "import" and arguments[0] in moments:
        moments.remove(arguments[0])
        signal.raise_signal(signal.SIGINT)

def step(fused):
    opt, w = optlab.create("adamw", fused=fused), np.ones(9)
    return opt.step(w, w, opt.init(w))[0]

def sweep(fused):
    return optlab.sweep("sgd", "beale", 2, lr=np.linspace(0, 0.01, 20), fused=fused).final_loss

work = globals()[sys.argv[1]]
signal.signal(signal.SIGINT, signal.default_int_handler)
warnings.filterwarnings("error", "Interrupted")  # A sweep keeps what it has, and warns.
sys.addaudithook(interrupt)
for left in (1, 0):
    try:
        work(True)
        sys.exit("The interrupt was lost.")
    except (KeyboardInterrupt, UserWarning):
        assert len(moments) == left
np.testing.assert_allclose(work(True), work(False), rtol=1e-12)

from optlab.codegen.fused import native

assert native.compiled.cache_info().currsize
"""


@pytest.mark.parametrize("work", ["step", "sweep"])
def test_work_is_compiled_after_an_interrupted_first_try(work, monkeypatch, tmp_path):
    monkeypatch.setenv("OPTLAB_CACHE", str(tmp_path))
    subprocess.run([sys.executable, "-c", CHILD, work], check=True)


def test_an_interrupt_waits_for_the_block():
    done, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), interrupts.deferred():
        for press in (1, 2):
            signal.raise_signal(signal.SIGINT)
            done.append(press)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert done == [1, 2]


def test_another_thread_can_use_it():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert pool.submit(interrupts.deferred()(abs), -1).result() == 1
