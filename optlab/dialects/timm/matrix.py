"""timm's Muon and Kron."""

from typing import Any

from optlab.arrays.backend import Array
from optlab.core.quirks import quirk
from optlab.core.schedules import as_schedule, peak
from optlab.dialects.library import Recipe, choice, moments, recipe
from optlab.dialects.quirks import kron as kron_quirks
from optlab.dialects.quirks import muon as quirks
from optlab.dialects.timm import CORRECTED, DECOUPLED, NESTEROV, decay_mode, timm
from optlab.rules.kronecker import Kron
from optlab.rules.muon import AdaMuon, Muon

_COEFFICIENTS: dict[str, quirks.Table] = {
    "original": (quirks.STANDARD_QUINTIC,),
    "quintic": quirks.TUNED_QUINTICS,
    "polar_express": (
        (8.237312490495555, -23.157747414558198, 16.680568411445915),
        (4.082441999064835, -2.893047735332586, 0.5252849256975648),
        (3.9263479922546582, -2.8547468034765298, 0.5318022422894988),
        (3.2982187133085143, -2.424541981026706, 0.48632008358844075),
        (2.2970369434552573, -1.63662558125903, 0.4002628455953627),
        (1.8763805351440397, -1.2347896577722228, 0.35891887501668385),
        (1.8564423485617974, -1.2132449880935525, 0.3568003487825883),
        (1.8749994008682747, -1.2499988017229169, 0.3749994008546422),
    ),
    "polar_express_safer": (
        (8.156554524902461, -22.48329292557795, 15.878769915207462),
        (4.0429299351667245, -2.808917465908704, 0.5000178451051299),
        (3.8916678022926563, -2.7724841532176825, 0.5060648178503389),
        (3.285753657755658, -2.3681294933425394, 0.46449024233003117),
        (2.3005307116270983, -1.6111665557258408, 0.3833374427545273),
        (1.8631210546382593, -1.2042160621002727, 0.3421879560523383),
        (1.8382572152247512, -1.1779263289537742, 0.3396513038637379),
        (1.8749999923301852, -1.2499999836060613, 0.374999991275876),
    ),
}
_COMMON_SCALES = {"match_rms_adamw": None, "rms_to_rms": quirks.AspectScale, None: quirks.NoScale}
_SCALES: dict[str, dict[str | None, Any]] = {
    "muon": {**_COMMON_SCALES, "original": None},
    "adamuon": {**_COMMON_SCALES, "rsqrt_in": quirks.FanInScale},
}


@timm.optimizer(
    "muon",
    nmuon=NESTEROV,
    adamuon={"algo": "adamuon"},
    nadamuon={"algo": "adamuon", "nesterov": True},
    refused={"verbose": False},
)
def muon(
    lr: Any = 0.02,
    weight_decay: Any = 0,
    momentum: Any = 0.95,
    nesterov: bool = False,
    ns_steps: int = 5,
    ns_coefficients: Any = "quintic",
    eps: Any = 1e-7,
    safety_factor: Any = 1.0,
    adjust_lr_fn: str | None = "match_rms_adamw",
    conv_mode: str = "flatten",
    normalize_spatial: bool = True,
    adamw_lr: float | None = None,
    fallback_lr_scale: Any = 1.0,
    betas: Any = (0.9, 0.95),
    algo: str = "muon",
    scale_eps: bool = False,
) -> Recipe:
    choice("algo", algo, *_SCALES)
    choice("adjust_lr_fn", adjust_lr_fn, *_SCALES[algo])
    choice("conv_mode", conv_mode, "flatten", "batched")
    table = quirks.coefficient_table("ns_coefficients", ns_coefficients, _COEFFICIENTS)
    if adamw_lr is not None:
        base = peak(as_schedule(lr) or lr)
        if base == 0:
            raise ValueError(
                "adamw_lr is taken as a share of lr, which is 0. Use fallback_lr_scale."
            )
        fallback_lr_scale = adamw_lr / base
    adaptive, match_rms = algo == "adamuon", adjust_lr_fn == "match_rms_adamw"
    made = recipe(
        AdaMuon if adaptive else Muon,
        quirks.AdamForThinMatrices,
        len(table) > 1 and quirks.CoefficientTable,
        scale_eps and quirks.EpsilonScaledByShape,
        _SCALES[algo][adjust_lr_fn],
        conv_mode == "batched" and quirks.SliceKernels,
        conv_mode == "batched" and normalize_spatial and quirks.DivideByPositions,
        nesterov and quirks.NesterovFallback,
        adaptive and quirks.UnsignedMomentum,
        adaptive and not match_rms and quirks.CorrectedInsteadOfNormalized,
        momentum=momentum,
        nesterov=nesterov,
        ns_steps=ns_steps,
        ns_dtype="bfloat16",
        **quirks.coefficient_settings(table),
        target_rms=0.2 if adaptive or match_rms else None,
        adam_lr_ratio=fallback_lr_scale,
        **moments(lr, betas, eps, weight_decay),
    )
    if safety_factor != 1:
        return made.plus(quirks.SafetyFactor, safety_factor=safety_factor)
    return made


@quirk("Muon.AdamForAll")
class AdamForAll(Muon):
    """A group marked `use_fallback` gets Adam, whatever its shapes."""

    def is_matrix(self, w: Array) -> bool:
        return False


def with_muon_choice(made: Recipe, use_muon: bool) -> Recipe:
    """The recipe for a group that chooses between Muon and Adam itself. Other rules ignore this."""
    if quirks.AdamForThinMatrices not in made.quirks:
        return made
    others = [quirk for quirk in made.quirks if quirk is not quirks.AdamForThinMatrices]
    return recipe(made.rule, not use_muon and AdamForAll, *others, **made.settings)


@timm.optimizer(
    "kron",
    kronw=DECOUPLED,
    kronc=DECOUPLED | CORRECTED,
    refused={"mu_dtype": None, "precond_dtype": None, "stochastic_weight_decay": False},
)
def kron(
    lr: Any = 1e-3,
    momentum: Any = 0.9,
    weight_decay: Any = 0.0,
    preconditioner_update_probability: Any = None,
    max_size_triangular: int = 2048,
    min_ndim_triangular: int = 2,
    memory_save_mode: str | None = None,
    momentum_into_precond_update: bool = True,
    precond_lr: Any = 0.1,
    precond_init_scale: float = 1.0,
    decoupled_decay: bool = False,
    corrected_weight_decay: bool = False,
    flatten: bool = False,
    flatten_start_dim: int = 2,
    flatten_end_dim: int = -1,
    deterministic: bool = False,
) -> Recipe:
    """The probes are our own, and always repeatable, which is all that `deterministic` asks for."""
    corrected = decay_mode(corrected_weight_decay, decoupled_decay) == "corrected"
    made = recipe(
        Kron,
        kron_quirks.EstimatedNorm,
        kron_quirks.SoftCap,
        kron_quirks.WaitBetweenFits,
        not momentum_into_precond_update and kron_quirks.WhitenGradient,
        lr=lr,
        momentum=momentum,
        precond_lr=precond_lr,
        precond_init_scale=precond_init_scale,
        eps=0.0,
        max_size=max_size_triangular,
        update_probability=preconditioner_update_probability,
        weight_decay=weight_decay or None,
        # timm's other decay is added after the preconditioner, so it is decoupled too.
        decay_mode="corrected" if corrected else "decoupled",
    )
    if min_ndim_triangular > 1:
        made = made.plus(kron_quirks.DiagonalForFewAxes, min_ndim=min_ndim_triangular)
    if memory_save_mode is not None:
        made = made.plus(kron_quirks.DiagonalToSaveMemory, memory_save_mode=memory_save_mode)
    if flatten:
        made = made.plus(
            kron_quirks.MergeAxes,
            flatten_start_dim=flatten_start_dim,
            flatten_end_dim=flatten_end_dim,
        )
    return made
