"""A kernel's machine code, from the cache if it is there, and otherwise from numba.

Importing numba and starting its compiler take most of a first step. Loading an object file needs
only llvmlite, so a process that finds all its kernels in the cache never imports numba.
"""

import ctypes
import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import pathlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from optlab.arrays import random
from optlab.codegen import interrupts
from optlab.codegen.fused import cache
from optlab.codegen.trace import Untranslatable
from optlab.errors import log

_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_NOT_ABOUT_CODE = ("NUMBA_NUM_THREADS", "NUMBA_CACHE_DIR", "NUMBA_THREADING_LAYER")
_FOR_EXCEPTIONS = frozenset({"numba_gil_ensure", "numba_gil_release"})
"""numba sometimes leaves in its code for reporting an exception, though a kernel raises none."""


class Kernel(NamedTuple):
    """A C function of one array of integers."""

    address: int
    ctypes: Callable[[Any], None]
    """Calls it with the array or its address, and releases the interpreter meanwhile."""
    owner: Any
    """What keeps the code in memory."""


@interrupts.deferred()
def is_available() -> bool:
    """Whether numba is installed and starts. The cache remembers that it did."""
    try:
        if importlib.util.find_spec("numba") is None:
            raise ImportError("numba is not installed")
        if cache.read(_key(_versions(), "starts")) is None:
            _machine_code()
    except (ImportError, OSError, Untranslatable) as error:
        log("fused", "No kernel is compiled: %s. For speed: pip install numba", error)
        return False
    return True


@functools.cache
@interrupts.deferred()
def compiled(source: str, dtype: str) -> Kernel:
    """The function `kernel` of this source, in which `real` is `dtype`."""
    if (kept := cache.read(_key(_versions(), source, dtype))) and (kernel := _loaded(kept)):
        return kernel
    compiler = _machine_code()
    made = compiler.compiled(source, dtype)
    symbols, code = compiler.exported(made)
    cache.write(_key(compiler.VERSIONS, source, dtype), " ".join(symbols).encode() + b"\n" + code)
    return Kernel(made.address, _FUNCTION(made.address), made)


@functools.cache
def _machine_code() -> ModuleType:
    try:
        from optlab.codegen.fused import machine_code
    except Exception as error:  # A numba that is built for another numpy can raise anything.
        raise Untranslatable(f"numba does not start ({error!r})") from error
    cache.write(_key(machine_code.VERSIONS, "starts"), b"")
    return machine_code


def _loaded(kept: bytes) -> Kernel | None:
    """None if the code calls something that only an import of numba provides."""
    from llvmlite import binding

    symbols, _, code = kept.partition(b"\n")
    name, *needs = symbols.decode().split()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    # Each has an engine to itself, because kernels from different processes can share a name.
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
    unreached = _FOR_EXCEPTIONS.intersection(needs)
    module = binding.parse_assembly("".join(f"define void @{x}() {{ret void}}" for x in unreached))
    engine = binding.create_mcjit_compiler(module, machine)
    if not all(map(binding.address_of_symbol, {*needs} - unreached)):  # LLVM would end the process.
        return None
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(name)
    return Kernel(address, _FUNCTION(address), engine)


def _key(versions: tuple[str, bytes], *about: str) -> str:
    return hashlib.sha256(repr((_surroundings(), versions, about)).encode()).hexdigest()


@functools.cache
def _versions() -> tuple[str, bytes]:
    """What `machine_code.VERSIONS` would be, were it imported now."""
    numba = next((found.version for found in importlib.metadata.distributions(name="numba")), "")
    return numba, pathlib.Path(__file__).with_name("machine_code.py").read_bytes()


@functools.cache
def _surroundings() -> str:
    """All else that decides what a source is compiled to."""
    import llvmlite
    from llvmlite import binding

    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM knows this processor only by its name.
        features = ""
    processor = binding.get_process_triple(), binding.get_host_cpu_name(), features
    numba: Any = importlib.util.find_spec("numba")
    libraries = sys.version, np.__version__, llvmlite.__version__, binding.llvm_version_info
    settings = {k: x for k, x in os.environ.items() if k.startswith("NUMBA_")}
    chosen = sorted(item for item in settings.items() if item[0] not in _NOT_ABOUT_CODE)
    # The file may be newer than the functions that were imported from it, so both count.
    drawing = [
        (f.__code__.co_code, f.__code__.co_consts) for f in (random.scramble, random.uniform)
    ]
    files = [pathlib.Path(path).read_bytes() for path in (random.__file__, __file__)]
    facts = processor, numba.origin, libraries, chosen, drawing, files
    return hashlib.sha256(repr(facts).encode()).hexdigest()
