"""What we and the peers step, and where the peer libraries come from."""

import functools
import importlib
import importlib.machinery
import os
import pathlib
import sys
import types

FOLDER = pathlib.Path(__file__).with_name(".peers")

# run.py's options reach each row's process through the environment.
DEVICE = os.environ.get("BENCHMARK_DEVICE", "cpu")
SHRINK = int(os.environ.get("BENCHMARK_SHRINK", 1))


def _matrices(width):
    """A transformer block's: attention in and out, then the MLP's two."""
    return [(3 * width, width), (width, width), (4 * width, width), (width, 4 * width)]


def _block(width, vectors):
    """Each matrix with its bias, and some vectors for the norms."""
    biased = [shape for matrix in _matrices(width) for shape in (matrix, matrix[:1])]
    return [*biased, *[(width,)] * vectors]


# An embedding and six transformer blocks: 13.8M parameters in 61 tensors.
SHAPES = [(8192, 384), *_block(384, 2) * 6]
# About as many, 13.4M, in 6 tensors. torch.compile takes its time for each tensor.
FEW = [(8192, 768), *_matrices(768), (768,)]
# GPT-2 small: 124M in 148.
GPT2 = [(50257, 768), (1024, 768), *_block(768, 4) * 12, (768,), (768,)]
# Two layers for 8 × 8 digits: 75,000 in 4.
MLP = [(1000, 64), (1000,), (10, 1000), (10,)]


def parameters(shapes=SHAPES, dtype="float32"):
    """Parameters with gradients, on the chosen device.

    Every call gives the same values in new memory, so that no one warms another's cache.
    """
    import torch

    params = []
    for w, g in _values(tuple(shapes)):
        params.append(torch.nn.Parameter(w.to(getattr(torch, dtype), copy=True)))
        params[-1].grad = g.to(getattr(torch, dtype), copy=True)
    return params


@functools.cache
def _values(shapes):
    import torch

    torch.manual_seed(0)
    shapes = [[max(length // SHRINK, min(length, 2)) for length in shape] for shape in shapes]
    return [[scale * torch.randn(s, device=DEVICE) for scale in (0.02, 0.01)] for s in shapes]


def library(name):
    """Import a peer library, at the version that `make bench` puts in FOLDER if it is there."""
    if str(FOLDER) not in sys.path:
        sys.path.insert(0, str(FOLDER))
    return importlib.import_module(name)


@functools.cache
def timm_optim():
    """timm's optimizers, without the rest of timm, whose import needs torchvision."""
    spec = importlib.machinery.PathFinder.find_spec("timm", [str(FOLDER), *sys.path])
    if spec is None:
        raise ModuleNotFoundError("timm is missing. `make bench` installs it.")
    package, models = types.ModuleType("timm"), types.ModuleType("timm.models")
    package.__path__ = spec.submodule_search_locations
    models.group_parameters = None  # Only layer decay calls it.
    sys.modules.update({"timm": package, "timm.models": models})
    return importlib.import_module("timm.optim")
