"""L-BFGS: curvature learned from the last few steps."""

from optlab.arrays.backend import Array
from optlab.core.hyper import hyper
from optlab.core.registry import register
from optlab.core.rule import Objective, Slots, Update
from optlab.ops import abs, dot, maximum, norm, ratio, stack, sum, where, zeros_like
from optlab.rules.common import tolerance
from optlab.rules.line_search import LineSearch


@register("lbfgs")
class LBFGS(LineSearch):
    r"""Fit an inverse Hessian H to recent moves s and the changes y that they made in the gradient.

    $$\begin{aligned}
    H &\leftarrow (I - \rho\, s y^\top)\, H\, (I - \rho\, y s^\top) + \rho\, s s^\top,
      \qquad \rho = 1 / (y \cdot s) \\
    w &\leftarrow w - \alpha\, H g
    \end{aligned}$$

    H starts as a multiple of I and takes each pair in turn, oldest first; two loops give Hg without
    forming it. The line search starts at α = η and halves or doubles α until the loss has fallen
    enough and the slope has flattened (the Wolfe conditions). One step is one iteration.

    Paper: Liu and Nocedal (1989), On the limited memory BFGS method for large scale optimization.
    """

    tree_wide = ("eps", "tolerance_grad", "tolerance_change")
    keeps_history = True

    history_size: int = hyper(10, "Pairs remembered. Each costs two copies of w.", at_least=1)
    eps: float = tolerance(1e-10, "A pair with y·s below this is not remembered.")

    @property
    def needs_objective(self) -> bool:
        return self.line_search

    def init(self, w: Array) -> Slots:
        empty = stack([zeros_like(w)] * self.history_size)
        return {"s": empty, "y": empty, "w_prev": w, "g_prev": zeros_like(w)}

    def update(
        self, w: Array, g: Array, t: Array, objective: Objective, loss: Array, **memory: Array
    ) -> Update:
        s, y, d = self.heading(w, g, t, **memory)
        return self.along(w, g, d, loss, objective), {"s": s, "y": y, "w_prev": w, "g_prev": g}

    def heading(
        self, w: Array, g: Array, t: Array, s: Array, y: Array, w_prev: Array, g_prev: Array
    ) -> tuple[Array, Array, Array]:
        """The new pairs, and the direction Hg that they give."""
        s, y = self.history(t, s, y, w - w_prev, g - g_prev)
        return s, y, self.two_loops(g, s, y, self.gamma(g, t, s[0], y[0]))

    def history(
        self, t: Array, s: Array, y: Array, move: Array, change: Array
    ) -> tuple[Array, Array]:
        """The pairs, with the latest in front if it is worth remembering."""
        keep = (t > 1) & self.remembers(move, change)
        older = range(self.history_size - 1)
        s = where(keep, stack([move, *(s[i] for i in older)]), s)
        y = where(keep, stack([change, *(y[i] for i in older)]), y)
        return s, y

    def remembers(self, s: Array, y: Array) -> Array:
        """Only a pair that curves upwards keeps H positive definite."""
        return dot(s, y) > self.eps

    def gamma(self, g: Array, t: Array, s: Array, y: Array) -> Array:
        """The multiple of I that H starts as. With no curvature to go on, step 1 is kept short."""
        first = where(t > 1, 1.0, 1 / maximum(1.0, self.size(g)))
        length = norm(y)  # y·y may not fit.
        return ratio(ratio(dot(s, y), length, 0.0), length, first)

    def size(self, g: Array) -> Array:
        return sum(abs(g))

    def filled(self, s: Array) -> int:
        """How many places may hold a pair."""
        return self.history_size

    def two_loops(self, q: Array, s: Array, y: Array, gamma: Array) -> Array:
        """Hq. Pair 0 is the newest, and a place not yet filled holds zeros and has no effect."""
        pairs = []
        for i in range(self.filled(s)):
            rho = ratio(1.0, dot(y[i], s[i]), 0.0)
            a = rho * dot(s[i], q)
            q = q - a * y[i]
            pairs.append((s[i], y[i], rho, a))
        q = gamma * q
        for s_i, y_i, rho, a in reversed(pairs):
            q = q + (a - rho * dot(y_i, q)) * s_i
        return q
