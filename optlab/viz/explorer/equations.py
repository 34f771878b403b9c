"""The equations in a rule's docstring, one to a row, for static/equations.js to show."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from optlab.core.optimizer import Optimizer
from optlab.errors import log
from optlab.rules.adafactor import Adafactor, BigVisionAdafactor
from optlab.rules.adam import Adam, AdamW
from optlab.rules.adam_ahead import NAdam, NAdamW, OptimisticAdam
from optlab.rules.adam_scales import AdaBelief, AMSGrad, RAdam, Yogi
from optlab.rules.adan import Adan
from optlab.rules.ademamix import AdEMAMix, SimplifiedAdEMAMix
from optlab.rules.layerwise import LAMB
from optlab.rules.mars import MARS
from optlab.rules.projected import AdamP
from optlab.rules.schedule_free import ScheduleFreeAdamW, ScheduleFreeSGD
from optlab.viz.explorer.mathml import table

_TOKEN = re.compile(r"\\(?:begin|end)\{[^{}]*\}|\\[A-Za-z]+|\\.|.", re.DOTALL)
_ROWS = re.compile(r"\\begin\{(aligned|align\*?|gathered|split)\}(.*)\\end\{\1\}", re.DOTALL)
_RELATIONS = ("=", r"\leftarrow", r"\gets", r"\sim")

Row = tuple[str, str]
"""An equation's LaTeX: what it defines, and the rest from the = or the arrow on."""


class Loan(NamedTuple):
    """Equations that a docstring leaves to another's, with words such as "The rest is Adam"."""

    symbols: tuple[str, ...]
    before: int | None = 0
    """The row that they go before. None is the end."""
    lender: type = Adam
    renamed: tuple[tuple[str, str], ...] = ()


_M, _V = ("m", r"\hat m"), ("v", r"\hat v")
_ADAMS_STEP = Loan(("w",), None)
LOANS: dict[type, list[Loan]] = {
    **{rule: [Loan(_M + _V)] for rule in (AdamW, OptimisticAdam, AdEMAMix, LAMB, AdamP)},
    **{rule: [Loan((*_M, "v"))] for rule in (AMSGrad, RAdam)},
    **{rule: [Loan(_M), Loan((r"\hat v",), None), _ADAMS_STEP] for rule in (AdaBelief, Yogi)},
    NAdam: [Loan(("m", *_V)), _ADAMS_STEP],
    NAdamW: [Loan(("m", *_V))],
    SimplifiedAdEMAMix: [Loan(_V, 1)],
    MARS: [Loan(_M + _V, 2, renamed=(("g", r"\tilde c"),))],
    Adan: [
        Loan((r"\hat m", r"\hat v"), 3),
        Loan((r"\hat v",), 5, renamed=(("v", "n"), ("_2", "_3"))),
    ],
    BigVisionAdafactor: [Loan(("r", "s"), 1, Adafactor, ((r"\epsilon_1", r"\epsilon"),))],
    ScheduleFreeAdamW: [Loan(_V), Loan(("x", "c", "w"), None, ScheduleFreeSGD)],
}


def equations(opt: Optimizer) -> list[Any]:
    """For each `$$…$$` in the rule's docstring, its MathML as JSON, or else its text."""
    loans = LOANS.get(opt.base, [])
    if opt.settings.get("follow") == "code":  # The authors' code ends otherwise than their paper.
        loans = [loan for loan in loans if loan is not _ADAMS_STEP]
    result: list[Any] = []
    for latex in _blocks(opt.base):
        try:
            result.append(table(_with_loans(list(_rows(latex)), loans)))
        except Exception as error:  # The converter's errors have no common class.
            log("explorer", "The equations of %s are shown as text: %r", opt.label, error)
            result.append(latex)
    return result


def on_vectors(opt: Optimizer) -> str:
    """The docstring's sentence on vectors, for a rule that always treats them apart."""
    words = " ".join((opt.base.__doc__ or "").split())
    found = re.search(r"(?:Embeddings, v|V)ectors and scalars [^.]*\.", words)
    return found[0] if found and not any("1d" in name for name in opt.hypers) else ""


def _blocks(rule: type) -> list[str]:
    found = re.findall(r"\$\$(.*?)\$\$", rule.__doc__ or "", re.DOTALL)
    return [" ".join(latex.split()) for latex in found if latex.strip()]


def _with_loans(rows: list[Row], loans: list[Loan]) -> list[Row]:
    for loan in loans:
        offered = dict(_rows(_blocks(loan.lender)[0]))
        lent = [(symbol, offered[symbol]) for symbol in loan.symbols]
        for old, new in loan.renamed:
            lent = [(left.replace(old, new), right.replace(old, new)) for left, right in lent]
        at = len(rows) if loan.before is None else loan.before
        rows = [*rows[:at], *lent, *rows[at:]]
    return rows


def _rows(latex: str) -> Iterator[Row]:
    """Equations that stand side by side are parted too, since the column is narrow."""
    if aligned := _ROWS.fullmatch(latex):
        latex = aligned[2]
    terms: list[str] = []
    for term in [*_terms(latex.replace("&&", r"\qquad ")), r"\\"]:
        follows_comma = "".join(terms).rstrip().endswith(",")
        if (
            term == r"\\"
            or (term == "&" and "&" in terms)
            or (term in ("&", r"\qquad") and follows_comma)
        ):
            if "".join(terms).strip():
                yield _sides(terms)
            terms = []
        else:
            terms.append(term)


def _sides(terms: list[str]) -> Row:
    at = next((i for i, term in enumerate(terms) if term in ("&", *_RELATIONS)), 0)
    left, right = ("".join(x for x in side if x != "&") for side in (terms[:at], terms[at:]))
    return left.strip(), right.strip().removesuffix(",")


def _terms(latex: str) -> Iterator[str]:
    """The commands and characters, with all that is inside braces or an environment as one."""
    depth, term = 0, ""
    for token in _TOKEN.findall(latex):
        depth += token in ("{", r"\left") or token.startswith(r"\begin{")
        depth -= token in ("}", r"\right") or token.startswith(r"\end{")
        term += token
        if depth == 0:
            yield term
            term = ""
    if term:
        raise ValueError(f"The brackets of {term} do not match.")
