"""MindSpore's two forms of polynomial decay."""

from optlab.core.schedules import Schedule
from optlab.dialects.library import count, number
from optlab.dialects.mindspore import mindspore, require
from optlab.dialects.quirks.schedules import LengtheningPolynomial
from optlab.rules.schedules.combine import Join, PerEpoch
from optlab.rules.schedules.decays import Polynomial


@mindspore.schedule("PolynomialDecayLR")
def polynomial(
    learning_rate: float,
    end_learning_rate: float,
    decay_steps: int,
    power: float,
    update_decay_steps: bool = False,
) -> Schedule:
    require(float, learning_rate=learning_rate, end_learning_rate=end_learning_rate, power=power)
    require(int, decay_steps=decay_steps)
    require(bool, update_decay_steps=update_decay_steps)
    return (LengtheningPolynomial if update_decay_steps else Polynomial)(
        value=number("learning_rate", learning_rate, above=0),
        end=number("end_learning_rate", end_learning_rate, at_least=0),
        steps=decay_steps,
        power=power,
    )


@mindspore.schedule("polynomial_decay_lr")
def polynomial_by_epoch(
    learning_rate: float,
    end_learning_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    power: float,
    update_decay_epoch: bool = False,
) -> Schedule:
    require(int, total_step=total_step, step_per_epoch=step_per_epoch, decay_epoch=decay_epoch)
    require(bool, update_decay_epoch=update_decay_epoch)
    curve = polynomial(learning_rate, end_learning_rate, decay_epoch, power, update_decay_epoch)
    rates = PerEpoch(value=curve, steps=count("step_per_epoch", step_per_epoch))
    # MindSpore returns a list of total_step rates. As with any list here, the last one holds.
    return Join(value=[rates, rates(count("total_step", total_step) - 1)], boundaries=[total_step])
