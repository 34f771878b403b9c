"""Interrupt a run, and resume it from a state dict that has lost some entries."""

from collections.abc import Collection, Iterator

from optlab.core.optimizer import Optimizer
from optlab.errors import nearest
from optlab.lab.run.frames import Frame
from optlab.lab.run.run import walk
from optlab.problems.base import Problem


def check_keys(keys: Collection[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise ValueError(f"The state dict has no entry {key!r}. {nearest(key, known)}")


def walk_resumed(
    opt: Optimizer, landscape: Problem, steps: int, cut: int, drop: Collection[str]
) -> Iterator[Frame]:
    """`walk`, saved and loaded after `cut` steps. Entries in `drop` restart as from `init`."""

    def save_and_load(step: int, frame: Frame) -> Frame:
        if step != cut:
            return frame
        saved, fresh = opt.state_dict(frame["state"]), opt.state_dict(opt.init(frame["w"]))
        state = opt.load_state_dict(
            saved | {k: x for k, x in fresh.items() if k in drop}, frame["w"]
        )
        return frame | {"state": state}

    return walk(opt, landscape, steps, interrupt=save_and_load)
