"""Each rule's counterparts in other libraries, by our name for it.

A counterpart's arguments bring it as near as they can to ours at its defaults.
"""

ADAM = {"lr": 1e-3, "betas": (0.9, 0.999)}
ELEMENTWISE = {
    "adabelief": {"timm AdaBelief": {}, "pytorch_optimizer AdaBelief": {"rectify": True}},
    "adadelta": {"torch Adadelta": {}, "pytorch_optimizer AdaDelta": {}},
    "adagrad": {"torch Adagrad": {}},
    "adam": {"torch Adam": {}, "heavyball AdamW": ADAM},
    "adamw": {"torch AdamW": {}, "heavyball AdamW": ADAM | {"weight_decay": 0.01}},
    "adamax": {"torch Adamax": {}, "pytorch_optimizer AdaMax": {"lr": 2e-3}},
    "adan": {"timm Adan": {}, "pytorch_optimizer Adan": {}},
    "adopt": {
        "timm Adopt": {"clip_exp": 0.25},
        "heavyball ADOPT": {"lr": 1e-3, "betas": (0.9, 0.9999), "eps": 1e-6},
        "pytorch_optimizer ADOPT": {},
    },
    "amsgrad": {"torch Adam": {"amsgrad": True}},
    "asgd": {"torch ASGD": {}},
    "laprop": {
        "timm LaProp": {},
        "heavyball LaProp": ADAM | {"lr": 4e-4, "eps": 1e-15},
        "pytorch_optimizer LaProp": {},
    },
    "lion": {"timm Lion": {}, "pytorch_optimizer Lion": {}},
    "madgrad": {"timm MADGRAD": {}, "pytorch_optimizer MADGRAD": {"lr": 1e-2}},
    "momentum": {
        "torch SGD": {"momentum": 0.9},
        "timm SGDW": {"momentum": 0.9},
        "heavyball SGD": {"lr": 1e-3},
        "pytorch_optimizer SGDW": {"lr": 1e-3, "momentum": 0.9},
    },
    "nadam": {"torch NAdam": {}, "timm NAdamLegacy": {}, "heavyball NAdam": {}},
    "nadamw": {"timm NAdamW": {}},
    "nesterov": {
        "torch SGD": {"momentum": 0.9, "nesterov": True},
        "timm SGDW": {"momentum": 0.9, "nesterov": True},
        "pytorch_optimizer SGDW": {"lr": 1e-3, "momentum": 0.9, "nesterov": True},
    },
    "radam": {
        "torch RAdam": {},
        "timm RAdamLegacy": {},
        "pytorch_optimizer RAdam": {"degenerated_to_sgd": True},
    },
    "rmsprop": {
        "torch RMSprop": {},
        "timm RMSpropTF": {"alpha": 0.99},
        "heavyball RMSprop": {"lr": 1e-2},
    },
    "rprop": {"torch Rprop": {}},
    "sgd": {"torch SGD": {}, "timm SGDW": {}, "pytorch_optimizer SGDW": {"lr": 1e-3}},
}
WITH_NORMS = {
    "adafactor": {
        "torch Adafactor": {},
        "timm Adafactor": {},
        "pytorch_optimizer AdaFactor": {"betas": (None, 0.999)},
    },
    "lamb": {
        "timm Lamb": {"weight_decay": 0.0, "max_grad_norm": None, "always_adapt": True},
        "pytorch_optimizer Lamb": {},
    },
    "lars": {
        "timm Lars": {"momentum": 0.9, "always_adapt": True},
        "pytorch_optimizer LARS": {"lr": 1.0},
    },
    "novograd": {"timm NvNovoGrad": {}, "pytorch_optimizer NovoGrad": {}},
}
COUNTERPARTS = {
    **ELEMENTWISE,
    **WITH_NORMS,
    "prodigy": {"prodigyopt Prodigy": {}, "pytorch_optimizer Prodigy": {}},
}
