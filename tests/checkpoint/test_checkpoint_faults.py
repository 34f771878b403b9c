"""Damaged files get an error that names the cause."""

import copy
import json
import os

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import xxhash
from checkpoint_files import OPT, PARAMS, RUN, parts, refused, rewrite
from hypothesis import given, settings
from hypothesis import strategies as st

import optlab
from optlab.checkpoint import metadata


@pytest.fixture
def path(tmp_path):
    optlab.save(tmp_path / "run", *RUN)
    return tmp_path / "run"


def test_the_safetensors_package_reads_and_writes_the_format(path):
    contents, arrays = parts(path)
    assert np.array_equal(arrays["params/w"], RUN[1]["w"])
    assert contents["arrays"]["state/b/m"]["xxh3"] == xxhash.xxh3_64_hexdigest(arrays["state/b/m"])
    rewrite(path, contents, arrays)
    assert repr(optlab.load(path)[:2]) == repr(RUN[:2])


def test_a_file_cut_anywhere_is_truncated(path):
    data = path.read_bytes()
    for size in [*range(12), *range(12, len(data), 97), len(data) - 1]:
        path.write_bytes(data[:size])
        refused(path, "is truncated")


def test_no_changed_byte_goes_unnoticed(path):
    data = path.read_bytes()
    with open(path, "r+b", buffering=0) as file:
        for i in [*range(16), *range(16, len(data) - 200, 7), *range(len(data) - 200, len(data))]:
            os.pwrite(file.fileno(), bytes([data[i] ^ 1 << i % 8]), i)
            with pytest.raises(ValueError, match=f"^{path} "):
                optlab.load(path)
            os.pwrite(file.fileno(), data[i : i + 1], i)


def test_alterations_are_named(path):
    (contents, arrays), data = parts(path), path.read_bytes()
    for changed, message in [
        (
            arrays | {"state/w/m": arrays["state/w/m"] + 1},
            "'state/w/m' does not match its checksum",
        ),
        (arrays | {"state/w/m": np.zeros((3, 2))}, r"'state/w/m' has the shape \(3, 2\).*\(2, 3\)"),
        (arrays | {"state/w/u": np.zeros(1)}, "'state/w/u' is an extra one"),
        ({k: x for k, x in arrays.items() if k != "state/b/v"}, "'state/b/v' is missing"),
    ]:
        rewrite(path, contents, changed)
        refused(path, message)
    rewrite(path, contents | {"version": 2}, arrays, checksum="of a new kind")
    refused(path, "version 2, newer than the version 1")
    path.write_bytes(data.replace(b"0.999", b"0.998"))
    refused(path, "metadata does not match its checksum")
    path.write_bytes(data + b"\0")
    refused(path, "has been altered")


def test_a_consistent_file_with_the_wrong_slots_is_refused(path):
    for old, new, shape, message in [
        (
            "state/w/m",
            "state/w/n",
            (2, 3),
            r"lacks \['w/m'\]; it has the unknown entries \['w/n'\]",
        ),
        ("state/w/m", "state/w/m", (3, 2), r"'w/m' has shape \(3, 2\), and should have \(2, 3\)"),
    ]:
        optlab.save(path, *RUN)
        contents, arrays = parts(path)
        arrays[new] = arrays.pop(old).reshape(shape)
        contents["arrays"][new] = contents["arrays"].pop(old) | {"shape": shape}
        rewrite(path, contents, arrays)
        with pytest.raises(ValueError, match=message):
            optlab.load(path)


def test_files_of_other_kinds_are_named(path):
    for data, message in [
        (safetensors.numpy.save({"w": np.ones(2)}), "safetensors file, but not an optlab"),
        (b"PK\x03\x04" + bytes(99), "zip archive or a pickle.*from_torch"),
        (b"\x80\x04cos\nabort\n)R.", "zip archive or a pickle"),
        (b'{"a text file": 1}', "not an optlab checkpoint"),
    ]:
        path.write_bytes(data)
        refused(path, message)


def test_limits_are_enforced_before_parsing(path):
    arrays = parts(path)[1]
    rewrite(path, '{"version": 1, "tree": ' + "[" * 10**6, arrays)
    refused(path, "depth limit of 128")
    path.write_bytes((2**62).to_bytes(8, "little") + b"{}")
    refused(path, "size limit of 64 MiB")


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 3) | st.floats() | st.text('a"\\[]{}', max_size=4)
    | st.sampled_from([2**70, "params/w", "float32", "adam", "cosine", "Learner"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(
        st.sampled_from(["dict", "tuple", "own", "code", "schedule", "name", "learner", "int8"]),
        inner, max_size=2,
    ),
    max_leaves=4,
)  # fmt: skip


def depth(value):
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth, inner), default=0) if isinstance(value, dict | list) else 0


@given(json_values)
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
def test_depth_is_counted_exactly_whatever_the_strings_hold(value):
    room = metadata.MAX_DEPTH - depth(value)
    text = "[" * room + json.dumps(value) + "]" * room
    metadata.check_limits(text.encode())
    with pytest.raises(ValueError, match="depth limit"):
        metadata.check_limits(f"[{text}]".encode())


def places(value, way=()):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    return [way] * bool(way) + [place for k in keys for place in places(value[k], (*way, k))]


@pytest.mark.parametrize("opt", [OPT, optlab.Learner(OPT, [("w", "no_update")], ema_decay=0.5)])
def test_fuzzed_metadata_with_a_good_checksum_loads_or_is_refused_cleanly(path, opt):
    optlab.save(path, opt, PARAMS, opt.init(PARAMS))
    contents, arrays = parts(path)
    # Most arrays' descriptions are alike, so only the parameters' are drawn.
    ways = [way for way in places(contents) if not str(way[1:2]).startswith("('state/")]
    outcomes = set()

    @given(st.sampled_from(ways), json_values | st.just(...))
    @settings(derandomize=True, max_examples=120, deadline=None, database=None)
    def fuzz(way, value):
        changed = node = copy.deepcopy(contents)
        for key in way[:-1]:
            node = node[key]
        node[way[-1]] = value
        if value is ...:
            del node[way[-1]]
        rewrite(path, changed, arrays)
        for read in (optlab.load, lambda path: repr(optlab.inspect(path))):
            try:
                outcomes.add(type(read(path)))
            except ValueError as error:
                assert str(error).startswith(str(path))
                outcomes.add(ValueError)

    fuzz()
    assert outcomes == {tuple, str, ValueError}
