"""An optimizer that is ready to be timed, and is seen to do the same work as its rivals."""

import itertools

import torch
from measure import clock, compare

import optlab.torch


class Trial:
    """Takes ten steps with the optimizer `make(params)`. A call then takes one more."""

    def __init__(self, make, params, compiled=False):
        self.params, self.grads = params, [p.grad.clone() for p in params]
        self.factors = itertools.cycle((1.0, -0.5, 2.0, 0.5, -1.0, 1.5, -2.0))
        start, self.step = self.sample(), make(params).step
        # These make the state and see RAdam out of its first branch, which saves two compilations.
        seconds = [clock(self) for _ in range(6)]
        if compiled:
            self.step = torch.compile(self.step)
        seconds += [clock(self) for _ in range(2)]
        # A step that compiles anew each time would fall back to plain Python, under a false name.
        with torch.compiler.set_stance("fail_on_recompile"):
            seconds += [clock(self) for _ in range(2)]
        self.moved = self.sample() - start
        self.slowest, self.fastest = max(seconds), min(seconds[-3:])

    def __call__(self):
        self.step()

    def prepare(self):
        """Write new gradients, as a backward pass would.

        Some peers overwrite theirs. And under a constant gradient most rules look alike, while
        their differences decay to denormal numbers, which are slow.
        """
        factor = next(self.factors)
        for p, g in zip(self.params, self.grads, strict=True):
            torch.mul(g, factor, out=p.grad)

    def sample(self):
        return torch.cat([p.detach().flatten()[:1000].float() for p in self.params])


def our_trial(rule, params, compiled=False, **keywords):
    return Trial(lambda params: optlab.torch.create(params, rule, **keywords), params, compiled)


def against(work, ours, peers, **options):
    """`compare` for trials. The note names a peer whose ten steps ended elsewhere than ours."""
    trials = {name: peer for name, peer in peers.items() if isinstance(peer, Trial)}
    # Most of the time would go to forms that have lost already. The margin allows for noise.
    cutoff = 3 * min((trial.fastest for trial in trials.values()), default=0)
    lost = {name: trial.fastest for name, trial in trials.items() if trial.fastest > cutoff}
    result = compare(work, ours, {k: peer for k, peer in peers.items() if k not in lost}, **options)
    result.slower |= lost
    result.ours.first, result.theirs.first = ours.slowest, peers[result.peer].slowest
    gaps = [
        (name.partition(",")[0], float((peer.moved - ours.moved).norm() / ours.moved.norm()))
        for name, peer in trials.items()
    ]
    apart = {name: f"{name} ends {gap:.0%} from ours." for name, gap in gaps if not gap < 0.02}
    result.note = " ".join([result.note, *apart.values()]).strip()
    return result
