"""Each rule's counterparts in other libraries, by our name for it.

A counterpart's arguments bring it as near as they can to ours at its defaults. HeavyBall and
pytorch_optimizer compile themselves. Of torch's and timm's, only one that is listed first is given
to torch.compile. The others repeat torch's arithmetic, or cannot be compiled whole: several of
timm's count their steps in Python, and torch's Adafactor reads its norms on the host.
"""

ADAM = {"lr": 1e-3, "betas": (0.9, 0.999)}
MOMENTUM = {"lr": 1e-3, "momentum": 0.9}
NESTEROV = MOMENTUM | {"nesterov": True}

ELEMENTWISE = {
    # pytorch_optimizer compiles AdaBelief only without RAdam's factor, which is one number a step.
    "adabelief": {"pytorch_optimizer AdaBelief": {}, "timm AdaBelief": {}},
    "adadelta": {"torch Adadelta": {}, "pytorch_optimizer AdaDelta": {}},
    "adagrad": {"torch Adagrad": {}},
    "adam": {"torch Adam": {}, "heavyball AdamW": ADAM},
    "adamax": {"torch Adamax": {}, "pytorch_optimizer AdaMax": {"lr": 2e-3}},
    "adamw": {"torch AdamW": {}, "heavyball AdamW": ADAM | {"weight_decay": 0.01}},
    "adan": {"pytorch_optimizer Adan": {}, "timm Adan": {}},
    "lion": {"timm Lion": {}, "pytorch_optimizer Lion": {}},
    "momentum": {
        "torch SGD": MOMENTUM,
        "timm SGDW": MOMENTUM,
        "heavyball SGD": {"lr": 1e-3},
        "pytorch_optimizer SGDW": MOMENTUM,
    },
    "radam": {
        "torch RAdam": {},
        "timm RAdamLegacy": {},
        "pytorch_optimizer RAdam": {"degenerated_to_sgd": True},
    },
    "rmsprop": {"torch RMSprop": {}, "heavyball RMSprop": {"lr": 1e-2}},
    "sgd": {"torch SGD": {}, "timm SGDW": {}, "pytorch_optimizer SGDW": {"lr": 1e-3}},
}
MORE_ELEMENTWISE = {
    "adopt": {
        "pytorch_optimizer ADOPT": {},
        "timm Adopt": {"clip_exp": 0.25},
        "heavyball ADOPT": {"lr": 1e-3, "betas": (0.9, 0.9999), "eps": 1e-6},
    },
    "amsgrad": {"torch Adam": {"amsgrad": True}},
    "asgd": {"torch ASGD": {}},
    "laprop": {
        "pytorch_optimizer LaProp": {},
        "timm LaProp": {},
        "heavyball LaProp": ADAM | {"lr": 4e-4, "eps": 1e-15},
    },
    "madgrad": {"pytorch_optimizer MADGRAD": {"lr": 1e-2}, "timm MADGRAD": {}},
    "nadam": {"torch NAdam": {}, "timm NAdamLegacy": {}, "heavyball NAdam": {}},
    "nadamw": {"timm NAdamW": {}},
    "nesterov": {"torch SGD": NESTEROV, "timm SGDW": NESTEROV, "pytorch_optimizer SGDW": NESTEROV},
    "rprop": {"torch Rprop": {}},
}
WITH_NORMS = {
    "adafactor": {
        "pytorch_optimizer AdaFactor": {"betas": (None, 0.999)},
        "torch Adafactor": {},
        "timm Adafactor": {},
    },
    "lamb": {
        "timm Lamb": {"weight_decay": 0.0, "max_grad_norm": None, "always_adapt": True},
        "pytorch_optimizer Lamb": {},
    },
    "lars": {
        "timm Lars": {"momentum": 0.9, "always_adapt": True},
        "pytorch_optimizer LARS": {"lr": 1.0},
    },
    "novograd": {"pytorch_optimizer NovoGrad": {}, "timm NvNovoGrad": {}},
}
COUNTERPARTS = {
    **ELEMENTWISE,
    **MORE_ELEMENTWISE,
    **WITH_NORMS,
    "prodigy": {"pytorch_optimizer Prodigy": {}, "prodigyopt Prodigy": {}},
}
