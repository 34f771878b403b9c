"""Whether a change that is found after a rehearsal can have been the rehearsed code's own.

Another thread, such as a data loader, may have made it, and that thread's work must not be undone.
"""

import dis
import inspect
import operator
import threading
import types
from typing import Any

import numpy as np

from optlab.codegen.verify.marks import Mark, is_generator
from optlab.codegen.verify.snapshot import is_optlabs_file

_OPERATORS = inspect.getmodule(operator.add)
_TARGETS = ("ATTR", "DEREF", "GLOBAL", "SLICE", "SUBSCR")
_STORES = {dis.opmap.get(f"{verb}_{x}") for verb in ("STORE", "DELETE") for x in _TARGETS}
_BINARY, _FIRST_IN_PLACE = dis.opmap["BINARY_OP"], 13  # The argument for +=, and then for the rest.
_IN_PLACE = {(_BINARY, _FIRST_IN_PLACE + i) for i in range(13)}


class Blame:
    """What a rehearsal has seen the code do that can write to an object."""

    def __init__(self) -> None:
        self.stores = False
        """Whether it assigned to anything but a local name."""
        self.may_write = False
        """Whether it used an operator such as +=, or called Python that is not watched."""
        self.receivers: dict[int, Any] = {}
        """The objects whose methods it called, by id."""

    def note_instruction(self, frame: types.FrameType) -> None:
        opcode, argument = frame.f_code.co_code[frame.f_lasti :][:2]
        self.stores |= opcode in _STORES
        self.may_write |= (opcode, argument) in _IN_PLACE

    def note_call(self, function: Any) -> None:
        owner = function.__self__
        self.stores |= function is setattr or owner is _OPERATORS
        self.receivers[id(owner)] = owner

    def note_unwatched(self, code: types.CodeType) -> None:
        is_operator = code.co_filename == np.lib.mixins.__file__  # That of a stand-in.
        self.may_write |= not (is_operator or is_optlabs_file(code.co_filename))

    def is_for(self, mark: Mark) -> bool:
        if threading.active_count() == 1 or self.stores or self.may_write:
            return True
        return id(mark.owner) in self.receivers or is_generator(mark.owner)
