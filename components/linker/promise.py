"""The confidence from which links are made unseen, such that the promised precision holds."""

import numpy as np
from pydantic import BaseModel
from scipy.special import betaincinv

from modelyard.components.evaluation.comparison import compare
from modelyard.tables.table import Array
from modelyard.words import Words

CONFIDENCE, MAX_RAISES = 0.9, 6
MIN_WRONG_LINKS, MAX_CHECKED_ERROR_RATE = 3, 0.15
LOWEST_CUT_OFF = 0.8
"""Doubtful links must not ride on the precision of the easy ones."""


def precision_floor(precision: float) -> float:
    """Under this, observed precision misses the target however few masters the errors are in: 95% for 99%."""
    return precision - min(max(4 * (1 - precision), 0.02), 0.1)


class Promise(BaseModel):
    precision: float
    cut_off: float | None
    """None when no cut-off can be shown to keep the promise."""
    checked: int
    """The later, checked records that it was chosen on."""
    linked: int = 0
    wrong: int = 0
    needed: int | None = None
    """About how many such records would support the promise, if more of them would."""
    inherited: bool = False
    """Whether the cut-off comes from the champion's, and is neither proved nor ruled out by these records."""

    @property
    def is_doubtful(self) -> bool:
        return self.cut_off is None or self.wrong > (1 - self.precision) * self.linked

    @property
    def said(self) -> Words:
        promise = f"{self.precision:.1%}"
        if self.inherited:
            return Words(
                f"Links are automatic from confidence {self.cut_off:.4f}, starting from the champion's cut-off. "
                f"Of {self.checked:,} later records, that linked {self.linked:,} with {self.wrong:,} wrong. "
                f"This neither proves nor rules out a precision of {promise}.",
                f"チャンピオンの基準をもとに、確信度 {self.cut_off:.4f} 以上を自動で紐付けます。"
                f"後の期間の {self.checked:,} 件では {self.linked:,} 件を紐付けて誤りは {self.wrong:,} 件で、"
                f"適合率 {promise} の裏付けにも反証にもなりません。",
            )
        if self.cut_off is not None:
            return Words(
                f"Links are automatic from confidence {self.cut_off:.4f}. Of {self.checked:,} later records, that "
                f"linked {self.linked:,} with {self.wrong:,} wrong, which supports a precision of {promise}.",
                f"確信度 {self.cut_off:.4f} 以上を自動で紐付けます。後の期間の {self.checked:,} 件では "
                f"{self.linked:,} 件を紐付けて誤りは {self.wrong:,} 件で、適合率 {promise} を裏付けています。",
            )
        fix = Words(
            "The model is not sure enough, or errs too often; lower `precision`.", "`precision` を下げてください。"
        )
        if self.needed:
            more = self.needed - self.checked
            fix = Words(
                f"About {more:,} more are needed in the latest half of the data.",
                f"期間の後半にあと約 {more:,} 件必要です。",
            )
        return Words(
            f"Nothing will be linked automatically: {self.checked:,} recent records checked by a person or a rule "
            f"cannot support a precision of {promise}. {fix.en}",
            f"自動の紐付けは行いません。"
            f"確認済みの最近の {self.checked:,} 件では適合率 {promise} を保証できません。{fix.ja}",
        )


def with_previous_threshold(
    promise: Promise, previous: float, confidences: Array, right: Array, clumps: Array, is_checked: Array
) -> Promise:
    """Keep the champion's threshold unless the records support a lower one. If they speak against it, raise it.

    Proof takes many records, and one bad programme undoes it for months. A version that linked less for that reason
    alone would be refused, and would leave an older model linking from the very same threshold.
    """
    # Each step up halves the doubt that a link may have.
    for steps, threshold in enumerate(1 - (1 - previous) / 2 ** np.arange(MAX_RAISES + 1)):
        if promise.cut_off is not None and promise.cut_off <= threshold:
            break
        is_linked = confidences >= threshold
        judged, errors = is_linked & is_checked, int((is_linked & is_checked & ~right).sum())
        if steps and (errors > (1 - promise.precision) * is_linked.sum() or not judged.any()):
            continue
        if not misses_target(~right[is_linked], is_checked[is_linked], clumps[is_linked], promise.precision):
            counts = {"checked": promise.checked, "linked": judged.sum(), "wrong": errors}
            cut_off = threshold if steps else previous
            return Promise(precision=promise.precision, cut_off=cut_off, inherited=True, **counts)
    return promise


def misses_target(is_wrong: Array, is_checked: Array, clumps: Array, precision: float) -> bool:
    """Whether these automatic links are under the floor, or significantly under the target."""
    known_errors = is_wrong & is_checked
    # People mostly check the hardest records and the wrong links, so known errors are set against all the links.
    if known_errors.sum() < MIN_WRONG_LINKS or known_errors.mean() <= 1 - precision:
        return False
    if is_wrong[is_checked].mean() >= MAX_CHECKED_ERROR_RATE + 1 - precision:
        return True
    errors = compare(lambda rows: known_errors[rows].mean(), lambda _: 1 - precision, clumps)
    return errors.clearly_worse or 1 - errors.loss < precision_floor(precision)


def choose_cut_off(confidences: Array, right: Array, clumps: Array, precision: float) -> Promise:
    """The lowest cut-off whose Clopper-Pearson bound keeps the promise.

    Errors come in `clumps`, since one new programme is many records. So the records count for fewer: they are divided
    by the size of the clump that an average error is in, with one clump of typical size assumed to be still to come.
    """
    order = np.argsort(-confidences, kind="stable")
    confidences, wrong, clumps = confidences[order], ~right[order], np.unique(clumps, return_inverse=True)[1][order]
    ends = np.flatnonzero((np.diff(confidences, append=-1) < 0) & (confidences >= min(LOWEST_CUT_OFF, precision)))
    checked = len(order)
    if not len(ends):
        least = int(np.log(1 - CONFIDENCE) / np.log(precision)) + 1
        return Promise(precision=precision, cut_off=None, checked=checked, needed=least if least > checked else None)
    typical, seen, squares = np.median(np.bincount(clumps)), np.zeros(clumps.max() + 1), np.zeros(checked)
    for position in np.flatnonzero(wrong):
        seen[clumps[position]] += 1
        squares[position] = 2 * seen[clumps[position]] - 1
    linked, errors = ends + 1, np.cumsum(wrong)[ends]
    clump_size = (np.cumsum(squares)[ends] + typical**2) / (errors + typical)

    def kept(times: float) -> Array:
        """The cut-offs that would keep the promise with this many times the records."""
        hits, misses = (times * count / clump_size for count in (linked - errors, errors))
        return np.flatnonzero(betaincinv(misses + 1, hits + 1e-9, CONFIDENCE) <= 1 - precision)

    if len(options := kept(1)):
        last = options[-1]
        counts = {"checked": checked, "linked": linked[last], "wrong": errors[last]}
        return Promise(precision=precision, cut_off=confidences[ends[last]], **counts)
    needed = next((int(times * checked) + 1 for times in 1.25 ** np.arange(1, 50) if len(kept(times))), None)
    return Promise(precision=precision, cut_off=None, checked=checked, needed=needed)
