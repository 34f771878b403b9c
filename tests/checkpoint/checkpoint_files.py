"""A small saved run, and ways to write, alter and read a file."""

import json

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import xxhash
from helpers import assert_identical

import optlab
from optlab import schedules
from optlab.arrays import tree
from optlab.arrays.backend import backend_of
from optlab.arrays.conversion import as_numpy
from optlab.checkpoint import optimizers

OPT = optlab.create(
    "adam",
    lr=schedules.create("plateau", schedules.create("cosine", 0.1, steps=9)),
    groups=[("b", {"eps": [0.1, 0.2]})],
)
PARAMS = {"w": np.arange(6.0).reshape(3, 2).T, "b": np.ones(2, "float32"), (1, 2): None}
RUN = OPT, *OPT.step(PARAMS, PARAMS, OPT.init(PARAMS))


def parts(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["optlab"]), safetensors.numpy.load_file(path)


def rewrite(path, contents, arrays, checksum=None):
    """Write a checkpoint as another program would, from the documented format."""
    text = contents if isinstance(contents, str) else json.dumps(contents)
    fields = {
        "optlab": text,
        "optlab.checksum": checksum or xxhash.xxh3_64_hexdigest(text.encode()),
    }
    path.write_bytes(safetensors.numpy.save(arrays, fields))


def refused(path, message):
    before = path.read_bytes()
    for read in (optlab.load, optlab.inspect):
        with pytest.raises(ValueError, match=f"^{path} .*{message}"):
            read(path)
    assert path.read_bytes() == before


def through_file(path, opt, params, state, backend=None):
    optlab.save(path, opt, params, state)
    has_code = optimizers.code_in(optimizers.encode(opt))
    return optlab.load(path, backend, opt=opt if has_code else None)


def assert_same_bits(actual, expected):
    def kinds(values):
        return {k: backend_of(x) for k, x in tree.flatten(values).items()}

    assert kinds(actual) == kinds(expected)
    assert_identical(*(tree.map_named(lambda _, x: as_numpy(x), v) for v in (actual, expected)))
