"""Record the rules whose authors publish a package. See tests/RECORDINGS.md.

The cases from other sources stay as they are. The libraries are changed only as the comments say.
"""

import inspect
import pathlib
from unittest import mock

import adabelief_pytorch
import adamp
import adopt
import jax
import madgrad
import muon
import optax
import prodigyopt
import pytorch_optimizer
import torch
from inputs import authors, matrix
from precondition import distributed_shampoo, sm3
from recorder import down_the_quartic, require, rewriting

HERE = pathlib.Path(__file__).parent


def tensors(lists):
    return {name: torch.tensor(w) for name, w in lists.items()}


def record_elementwise_rules():
    classes = {"adabelief": adabelief_pytorch.AdaBelief, "madgrad": madgrad.MADGRAD}
    classes["adopt"] = adopt.ADOPT
    with rewriting(HERE / "authors.json") as recording:
        for case in recording["cases"]:
            if case["rule"] in classes:
                params = tensors(recording["start"])
                opt = classes[case["rule"]](list(params.values()), **case["theirs"])
                factors = authors.FALLING if case.get("falling") else authors.CONSTANT
                after = authors.drive(opt, params, factors)
                case["after"] = {name: w.tolist() for name, w in after.items()}


def record_prodigy():
    with rewriting(HERE / "prodigy.json") as recording:
        for case in recording["cases"]:
            params, kwargs = tensors(recording["start"]), dict(case["kwargs"])
            betas = kwargs.pop("beta1"), kwargs.pop("beta2")
            opt = prodigyopt.Prodigy(params.values(), betas=betas, **kwargs)
            case["after"] = down_the_quartic(opt, params, recording["rates"])


def digest_in_torch(cls, case, **kwargs):
    params = tensors(matrix.parameters(case))
    opt = cls(params.values(), lr=matrix.rates(case)[0], **kwargs)
    for rate, grads in zip(matrix.rates(case), matrix.gradients(case), strict=True):
        for group in opt.param_groups:
            group["lr"] = rate
        for name, w in params.items():
            w.grad = torch.tensor(grads[name])
        opt.step()
    return matrix.digest(params)


def digest_in_jax(function, case, **kwargs):
    rates = jax.numpy.array(matrix.rates(case))
    opt = function(lambda step: rates[step], **kwargs)
    params = jax.tree.map(jax.numpy.array, matrix.parameters(case))
    state = opt.init(params)
    for grads in matrix.gradients(case):
        updates, state = opt.update(jax.tree.map(jax.numpy.array, grads), state, params)
        params = optax.apply_updates(params, updates)
    return matrix.digest(params)


def defaults_of(function, names):
    found = {key: x.default for key, x in inspect.signature(function).parameters.items()}
    if "betas" in found:
        found["beta1"], found["beta2"] = found["betas"]
    return {name: found[name] for name in names}


class SGDPOnACopy(adamp.SGDP):
    """Without Nesterov's step, the authors' projection would overwrite the momentum."""

    def _projection(self, p, grad, perturb, *rest):
        return super()._projection(p, grad, perturb.clone(), *rest)


@mock.patch("torch.Tensor.bfloat16", torch.Tensor.double)  # bfloat16 would hide errors.
def record_muon(case):
    def routed(params, lr):
        groups = [
            {"params": [w], "use_muon": w.ndim > 1, "lr": lr, "weight_decay": 0.1} for w in params
        ]
        return muon.SingleDeviceMuonWithAuxAdam(groups)

    update = muon.muon_update
    # The release flattens a kernel's update, and forgets to give it back its shape.
    with mock.patch("muon.muon_update", lambda g, m, beta: update(g, m, beta).reshape(g.shape)):
        case["digest"] = digest_in_torch(routed, case)


def record_adamp(case):
    case["digest"] = digest_in_torch(adamp.AdamP, case, **case["options"])
    case["defaults"] = defaults_of(adamp.AdamP, case["defaults"])


def record_sgdp(case):
    # The authors divide the decay by 1 - momentum.
    kwargs = case["options"] | {"weight_decay": 0.1 * case["options"]["weight_decay"]}
    case["digest"] = digest_in_torch(SGDPOnACopy, case, momentum=0.9, **kwargs)
    case["defaults"] = defaults_of(adamp.SGDP, case["defaults"])


@mock.patch("jax.numpy.float32", jax.numpy.float64)  # The authors' statistics are in float32.
def record_shampoo(case):
    case["digest"] = digest_in_jax(
        distributed_shampoo.distributed_shampoo,
        case,
        block_size=0,
        beta1=0,
        beta2=1,
        matrix_epsilon=case["options"]["eps"] / 2,  # It is added twice.
        relative_matrix_epsilon=False,
        start_preconditioning_step=0,
        best_effort_shape_interpretation=False,
        graft_type=distributed_shampoo.GraftingType.NONE,
        eigh=True,
        generate_training_metrics=False,
    )


def record_sm3(case):
    quantize = sm3.QuantizedValue.from_float_value
    # The authors keep the momentum in int8. Their float32 is the case that keeps it as it is.
    with mock.patch.object(
        sm3.QuantizedValue, "from_float_value", lambda x, _: quantize(x, jax.numpy.float32)
    ):
        case["digest"] = digest_in_jax(sm3.sm3, case, beta2=1, diagonal_epsilon=1e-30)
    case["defaults"] = {"momentum": defaults_of(sm3.sm3, ["beta1"])["beta1"]}


def record_matrix_rules():
    recorders = {"adamp": record_adamp, "sgdp": record_sgdp, "shampoo": record_shampoo}
    recorders |= {"sm3": record_sm3, "muon": record_muon}
    with rewriting(HERE / "matrix_authors.json") as recording:
        for case in recording["cases"]:
            if case["name"] in recorders:
                recorders[case["name"]](case)
    with rewriting(HERE / "shampoo.json") as recording:
        for case in recording["cases"]:
            eps = case["options"]["eps"]
            case["digest"] = digest_in_torch(pytorch_optimizer.Shampoo, case, matrix_eps=eps)


if __name__ == "__main__":
    require(adabelief_pytorch="0.2.1", madgrad="1.3", adamp="0.3.0", prodigyopt="1.1.2")
    require(pytorch_optimizer="4.1.0", precondition_opt="0.3.0")
    require(torch_adopt="0.1.0", muon_optimizer="0.1.0")
    torch.set_default_dtype(torch.float64)
    jax.config.update("jax_enable_x64", True)
    for name in ("map", "flatten", "unflatten"):  # precondition-opt uses JAX's former names.
        setattr(jax, f"tree_{name}", getattr(jax.tree, name))
    record_elementwise_rules()
    record_prodigy()
    record_matrix_rules()
