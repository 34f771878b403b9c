"""torch's L-BFGS step, which is a whole small run."""

import bisect
from typing import Any

from optlab.arrays.backend import Array, is_symbolic
from optlab.arrays.bundle import repeat
from optlab.core.hyper import hyper
from optlab.core.quirks import quirk
from optlab.core.rule import Objective, Update
from optlab.dialects.quirks.curvature import is_flat
from optlab.dialects.quirks.line_search import Point, cubic_search
from optlab.ops import abs, max, where
from optlab.rules.lbfgs import LBFGS

_MEMORY = ("s", "y", "w_prev", "g_prev")


def _is_known(condition: Array) -> bool:
    """Whether a condition holds and is not traced, so that work can be spared."""
    return not is_symbolic(condition) and bool(condition)


@quirk("LBFGS.ManyIterations")
class ManyIterations(LBFGS):
    """A step is up to max_iter iterations, and ends early once they make little progress.

    Their line search, if any, follows cubics, and spends what is left of max_eval.
    """

    max_iter: int = hyper(20, "Most iterations in one step.", at_least=1)
    max_eval: int = hyper(25, "Evaluations after which a step ends.", at_least=1)
    tolerance_grad: float = hyper(1e-7, "A gradient with no larger entry counts as zero.")
    tolerance_change: float = hyper(1e-9, "The least slope, move or fall that is progress.")

    @property
    def needs_objective(self) -> bool:
        return True

    @property
    def needs_loss(self) -> bool:
        return True

    def update(
        self, w: Array, g: Array, t: Array, objective: Objective, loss: Array, **slots: Array
    ) -> Update:
        def iterate(n: Array, evals: Array, x: Array, loss: Array, g: Array, *memory: Array) -> Any:
            s, y, d = self.heading(x, g, t + n, *memory)
            flat = is_flat(g, d, t + n, self.tolerance_change)
            flat = flat | (max(abs(g)) <= self.tolerance_grad)
            last = n + 1 >= self.max_iter
            if (_is_known(last) and not self.line_search) or _is_known(flat):
                step, new, spent = self.lr * d, Point(0.0, loss, 0.0, g), 0.0
            else:
                step, new, spent = self.advance(x, g, d, loss, objective, evals)
            done = (
                flat
                | last
                | (evals + spent >= self.max_eval)
                | (max(abs(new.g)) <= self.tolerance_grad)
                | (max(abs(step)) <= self.tolerance_change)
                | (abs(new.loss - loss) < self.tolerance_change)
            )
            # A move along a flat direction is not made, but is remembered as if it were.
            x, w_prev = where(flat, x, x - step), where(flat, x + self.lr * d, x)
            return done, (n + 1, evals + spent, x, new.loss, new.g, s, y, w_prev, g)

        start = (0.0, 1.0, w, loss, g, *(slots[name] for name in _MEMORY))
        _, _, x, _, _, *memory = repeat(iterate, start, self.max_iter)
        return w - x, dict(zip(_MEMORY, memory, strict=True))

    def advance(
        self, w: Array, g: Array, d: Array, loss: Array, objective: Objective, evals: Array
    ) -> tuple[Array, Point, Array]:
        """One iteration's step, the point that it leads to, and the evaluations that it took."""
        if not self.line_search:
            loss, g = objective(w - self.lr * d)
            return self.lr * d, Point(0.0, loss, 0.0, g), 1.0
        rule, d = self.with_one_rate(g, d)
        trials = self.max_eval - evals + 1  # torch does not count a search's first trial.
        best, spent = cubic_search(w, g, d, loss, objective, rule.lr, trials, self.max_eval)
        return best.at * d, best, spent

    def filled(self, s: Array) -> int:
        # Most of torch's 100 places stay empty for a long time. Each look waits for the device.
        places = range(self.history_size)
        return bisect.bisect_left(places, True, key=lambda i: _is_known(max(abs(s[i])) == 0))
