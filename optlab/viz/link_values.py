"""What a playground link means by a field that it leaves out, where the slider starts elsewhere.

Links of optlab 0.1.0 hold only the sliders that were moved, so those that they omit keep the values
of that release.
"""

LINK_VALUES: dict[str, dict[str, float]] = {
    "adadelta": {"rho": 0.9, "eps": 1e-6},
    "adafactor": {"lr": 0.02},
    "adahessian": {"lr": 0.15, "hessian_power": 1.0},
    "adopt": {"beta2": 0.8},
    "kron": {"lr": 0.03, "precond_lr": 0.1},
    "mars": {"lr": 0.03},
    "nadam": {"lr": 0.2},
    "nadamw": {"lr": 0.2},
    "radam": {"lr": 0.002, "beta2": 0.999},
    "rmsprop": {"lr": 0.01},
    "sign_sgd": {"lr": 0.01},
    "simplified_ademamix": {"lr": 0.001, "beta1": 0.99, "alpha": 20.0},
}
"""By optimizer, and then by the slider's label."""
