"""A later process loads kernels from disk, but never a stale, damaged or foreign one."""

import ast
import concurrent.futures
import ctypes
import errno
import inspect
import os
import pathlib
import shutil
import subprocess
import sys
from unittest import mock

import llvmlite
import numpy as np
import pytest
from llvmlite import binding

import optlab
from optlab.arrays import random
from optlab.codegen.fused import cache, machine_code, native
from optlab.codegen.trace import Untranslatable

ADDS = "def kernel(job):\n    job[0] += {}"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")

WORK = """
import ctypes, sys
import numpy as np
import optlab
from optlab.codegen.fused import native
from optlab.codegen.operators import NUMBA

opt, w = optlab.create("adamw", fused=True), np.linspace(1, 2, 9)
print(opt.step(w, w, opt.init(w))[0].tolist())
print(optlab.sweep("sgd", "beale", 2, lr=np.linspace(0, 0.01, 20), fused=True).final_loss.tolist())
# Every function of the C library that a kernel can call must be found without numba.
forms = [form.format("x[0]", "x[1]", "x[0]") for op, form in NUMBA.items() if "bitwise" not in op]
for dtype in sys.argv[1:]:
    lines = [f"def kernel(job):", "x = pointer(job[0], real, 0)"]
    lines += [f"x[{i}] = {form}" for i, form in enumerate(forms, 2)]
    x = np.resize(np.array([0.7, 1.3], dtype), len(forms) + 2)
    native.compiled("\\n    ".join(lines), dtype).ctypes((ctypes.c_int64 * 1)(x.ctypes.data))
    print(x.tolist())
print(native.compiled.cache_info().currsize, sys.modules.get("numba") is not None)
"""


def python(source, *arguments):
    command = [sys.executable, "-c", source, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def forget():
    native._surroundings.cache_clear()
    native._versions.cache_clear()


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    native._machine_code()
    monkeypatch.setenv("OPTLAB_CACHE", str(tmp_path / "cache"))
    yield tmp_path / "cache" / "kernels"
    forget()


def compiles(amount=1, dtype="float64"):
    """Whether a process that has not yet met this kernel compiles it. It must work either way."""
    with mock.patch.object(machine_code, "compiled", wraps=machine_code.compiled) as compiler:
        kernel = native.compiled.__wrapped__(ADDS.format(amount), dtype)
    job = (ctypes.c_int64 * 1)(10)
    kernel.ctypes(job)
    assert job[0] == 10 + amount
    return compiler.called


def test_a_second_process_gets_the_same_bits_without_importing_numba():
    first, second = (python(WORK, "float32", "float64").splitlines() for _ in range(2))
    assert first[:-1] == second[:-1]
    assert (first[-1], second[-1]) == ("4 True", "4 False")


@pytest.mark.parametrize("has_worked", [False, True])
def test_a_numba_that_does_not_start_leaves_the_other_paths(has_worked):
    broken = """
import sys
def refuse(event, arguments):
    if event == "import" and arguments[0] == "numba":
        raise AttributeError("module 'numpy' has no attribute 'long'")
sys.addaudithook(refuse)
"""
    if has_worked:
        cache.write(native._key(native._versions(), "starts"), b"")
    step, _, last = python(broken + WORK).splitlines()
    opt, w = optlab.create("adamw", fused=False), np.linspace(1, 2, 9)
    assert (step, last) == (str(opt.step(w, w, opt.init(w))[0].tolist()), "0 False")


def test_each_source_and_dtype_has_its_own_kernel():
    cases = [(1, "float64"), (2, "float64"), (1, "float32")]
    assert [compiles(*case) for case in cases * 2] == [True] * 3 + [False] * 3


CHANGES = {
    "numba": lambda m: m.setattr(
        "importlib.metadata.distributions", lambda name: [mock.Mock(version="9")]
    ),
    "llvmlite": lambda m: m.setattr(llvmlite, "__version__", "9"),
    "numpy": lambda m: m.setattr(np, "__version__", "9"),
    "processor": lambda m: m.setattr(binding, "get_host_cpu_name", lambda: "other"),
    "features": lambda m: m.setattr(binding, "get_host_cpu_features", binding.FeatureMap),
    "numba's settings": lambda m: m.setenv("NUMBA_OPT", "1"),
    "an imported helper": lambda m: m.setattr(random, "scramble", lambda x, word: x),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_kernel_is_not_loaded_after_a_change_of(change, monkeypatch):
    assert [compiles(), compiles()] == [True, False]
    CHANGES[change](monkeypatch)
    forget()
    assert compiles()


@pytest.mark.parametrize("module", [machine_code, random])
def test_a_kernel_is_not_loaded_after_an_edit_of(module, monkeypatch):
    compiles()
    read, edited = pathlib.Path.read_bytes, pathlib.Path(module.__file__)
    monkeypatch.setattr(pathlib.Path, "read_bytes", lambda p: read(p) + b"#" * (p == edited))
    forget()
    assert compiles()
    if module is machine_code:  # What the old helpers made must not pass for the new ones' work.
        assert compiles()


def test_the_helpers_come_only_from_files_that_the_key_covers():
    nodes = ast.walk(ast.parse(inspect.getsource(machine_code)))
    imports = [x for x in nodes if isinstance(x, ast.ImportFrom) and "optlab" in x.module]
    assert {name.name for x in imports for name in x.names} == {"random", "Untranslatable"}


def test_a_damaged_file_is_replaced(folder):
    compiles(2)
    (other,) = folder.iterdir()
    compiles()
    (path,) = set(folder.iterdir()) - {other}
    whole = path.read_bytes()
    for damaged in (b"", whole[:-1], whole[:-1] + b"?", other.read_bytes()):
        path.write_bytes(damaged)
        assert [compiles(), compiles()] == [True, False]


def test_a_kernel_that_needs_a_missing_symbol_is_compiled_again(folder):
    compiles()
    (path,) = folder.iterdir()
    cache.write(path.stem, cache.read(path.stem).replace(b"\n", b" no_such_function\n", 1))
    assert compiles()


def test_what_numba_cannot_type_is_untranslatable(folder):
    with pytest.raises(Untranslatable, match="integer"):
        native.compiled("def kernel(job):\n    job[0] = 0.5 & 1", "float64")
    assert not folder.exists()


@pytest.mark.parametrize("value", ["off", "OFF", "0"])
def test_it_can_be_turned_off(value, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPTLAB_CACHE", value)
    cache.write("a", b"1")
    assert cache.read("a") is None and not os.listdir()


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's folder")
def test_by_default_it_is_in_the_users_home_if_there_is_one(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPTLAB_CACHE", "")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("HOME", raising=False)
    with mock.patch("pwd.getpwuid", side_effect=KeyError):
        assert compiles() and not os.listdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    cache.write("a", b"1")
    assert os.listdir(".cache/optlab/kernels") == ["a.kernel"]


def test_a_folder_that_cannot_be_made_costs_only_the_compiling(folder):
    folder.parent.write_text("a file")
    assert compiles() and compiles()


@pytest.mark.parametrize("failing", ["tempfile.mkstemp", "os.replace"])
def test_a_full_disk_costs_only_the_compiling(failing, folder):
    with mock.patch(failing, side_effect=OSError(errno.ENOSPC, "No space left")):
        assert compiles()
    assert not os.listdir(folder)


def test_a_read_only_cache_is_still_read():
    cache.write("a", b"1")
    with mock.patch("os.utime", side_effect=OSError(errno.EROFS, "Read-only")):
        assert cache.read("a") == b"1"


@posix
@pytest.mark.parametrize("mode", [0o770, 0o702])
def test_what_others_can_write_is_not_used(mode, folder):
    cache.write("a", b"1")
    assert folder.stat().st_mode & 0o777 == 0o700
    (folder / "a.kernel").chmod(mode)
    assert cache.read("a") is None
    cache.write("a", b"1")
    folder.chmod(mode)
    cache.write("b", b"2")
    assert cache.read("a") is None and os.listdir(folder) == ["a.kernel"]


@posix
def test_another_users_folder_is_not_used():
    cache.write("a", b"1")
    with mock.patch("os.geteuid", return_value=os.geteuid() + 1):
        assert cache.read("a") is None


def test_the_longest_unused_are_deleted_and_nothing_else(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3500)
    for age, key in enumerate("abc"):
        cache.write(key, bytes(1000))
        os.utime(folder / f"{key}.kernel", (age, age))
    (folder / "notes.txt").write_bytes(bytes(5000))
    cache.read("a")
    cache.write("d", bytes(1000))
    assert sorted(os.listdir(folder)) == ["a.kernel", "c.kernel", "d.kernel", "notes.txt"]


def test_readers_never_see_half_a_write(folder):
    contents = [bytes([i]) * 100_000 for i in range(4)]

    def churn(content):
        return {cache.write("a", content) or cache.read("a") for _ in range(25)}

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert set().union(*pool.map(churn, contents)) <= set(contents)
    shutil.rmtree(folder)  # The user may clear it at any time.
    assert churn(b"1") == {b"1"}
