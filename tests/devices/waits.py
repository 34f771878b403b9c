"""Find where a step would wait for a GPU, by watching it on torch's `meta` device."""

import contextlib
import pathlib
import traceback

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import optlab

aten = torch.ops.aten
PACKAGE = str(pathlib.Path(optlab.__file__).parent)


def waits_of_pure_steps(opt, steps=2):
    """The waits of `init` and of some steps, on a matrix and a vector."""
    params = {"weight": torch.ones(4, 3, device="meta"), "bias": torch.ones(3, device="meta")}
    loss = torch.ones((), device="meta")
    with watched() as found:
        state = opt.init(params)
        for _ in range(steps):
            state = opt.step(params, params, state, loss=loss, objective=lambda w: (loss, w))[1]
    return found


@contextlib.contextmanager
def watched():
    """Yields a list that fills with (kind, place). What is read comes out as True, or as 0.5.

    The kinds are "copy", between the host and the device, "read", of one value, and "solver", for
    linear algebra that asks the device whether it has succeeded.
    """
    found = []

    def note(kind):
        ours = [frame for frame in traceback.extract_stack() if frame.filename.startswith(PACKAGE)]
        where = [f"{pathlib.Path(frame.filename).name}:{frame.lineno}" for frame in ours[-3:]]
        found.append((kind, " > ".join(where)))

    with _Functions(note), _Operations(note):
        yield found


def _is_there(x):
    return torch.is_tensor(x) and x.device.type == "meta"


class _Functions(TorchFunctionMode):
    """These build a tensor from Python's or numpy's values without telling the dispatcher."""

    MAKERS = (torch.tensor, torch.as_tensor, torch.asarray, torch.Tensor.new_tensor)

    def __init__(self, note):
        super().__init__()
        self.note = note

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function == torch.Tensor.is_meta.__get__:
            return False  # The step must do what it would on a GPU.
        result = function(*args, **kwargs or {})
        if function in self.MAKERS and _is_there(result) and not _is_there(args[-1]):
            self.note("copy")
        return result


class _Operations(TorchDispatchMode):
    SOLVERS = (aten._linalg_check_errors, aten._linalg_eigh, aten._linalg_svd)

    def __init__(self, note):
        super().__init__()
        self.note = note

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is aten._local_scalar_dense.default and _is_there(args[0]):
            self.note("read")
            return True if args[0].dtype is torch.bool else 0.5
        result = function(*args, **kwargs or {})  # It raises for what needs all the values.
        places = {_is_there(x) for x in tree_leaves((args, result)) if torch.is_tensor(x)}
        if len(places) > 1:
            self.note("copy")
        elif function.overloadpacket in self.SOLVERS and places == {True}:
            self.note("solver")
        return result
