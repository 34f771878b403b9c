"""Record timm's state dicts in mid-run. See tests/RECORDINGS.md."""

import json
import pathlib

import torch
from recorder import require, rewriting

from benchmarks.peers import timm_optim

create_optimizer_v2 = timm_optim().create_optimizer_v2


def snapshot(value):
    return json.loads(json.dumps(value, default=torch.Tensor.tolist))


def record(case, recording):
    w = torch.tensor(recording["start"], requires_grad=True)
    opt = create_optimizer_v2([w], case["name"], lr=0.01, weight_decay=0.1)

    def take_steps(grads):
        for g in grads:
            w.grad = torch.tensor(g)
            opt.step()
        return w.tolist()

    case["saved_weight"] = take_steps(recording["first_grads"])
    saved = opt.state_dict()
    (group,) = saved["param_groups"]
    # AdaBelief and RAdam cache their rectifiers under "buffer", which is no part of the run.
    case["group"] = snapshot({key: x for key, x in group.items() if key != "buffer"})
    case["state"] = snapshot(saved["state"][0])
    case["final_weight"] = take_steps(recording["later_grads"])


if __name__ == "__main__":
    require(timm="1.0.32")
    torch.set_default_dtype(torch.float64)
    with rewriting(pathlib.Path(__file__).with_name("timm_checkpoints.json")) as recording:
        for case in recording["cases"]:
            record(case, recording)
