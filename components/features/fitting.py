"""Learn each column's encoding from the training rows, and say why it was chosen."""

from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from modelyard.components.features.encoder import (
    DATE_PARTS,
    CategoryEncoding,
    DateEncoding,
    Encoder,
    Encoding,
    NumberEncoding,
    TextEncoding,
    bounded,
)
from modelyard.components.features.job import TableJob
from modelyard.components.features.keys import COPY
from modelyard.components.features.text import term_weights, terms
from modelyard.tables.columns import DATES, ColumnType, labels, numbers
from modelyard.tables.handover import UNIT
from modelyard.tables.table import Array, Table
from modelyard.words import Words

RAREST = 3
"""Values and terms seen less often are not learned, nor stored in the model."""
ALL_FLAGGED = 24
SOME_FLAGGED = 12
FEWEST_ORDERED, ORDERED_ROWS_A_FOLD = 4, 40
PRIOR_ROWS = 10
VOCABULARY = 30_000
SKEWED = 2.0
TYPICAL_SAMPLE = 20_000
DATE_PARTS_JA = dict(zip(DATE_PARTS, ("経過日数", "月", "年内の日", "日", "曜日", "時刻"), strict=True))


class Rows(NamedTuple):
    table: Table
    signal: Array
    """(rows, k): the target as a few standardised columns."""
    folds: Array


class Fitted(NamedTuple):
    encoding: Encoding
    block: Array
    """The training rows' slots. Those that use the target come from other folds, so that no row sees its own."""
    reason: Words


class ColumnPlan(NamedTuple):
    column: str
    use: str
    reason: Words


def fit_encoder(job: TableJob, rows: Rows) -> tuple[Encoder, Array, list[ColumnPlan]]:
    """The encoder, the training matrix, and a line of explanation for each column of the table."""
    features = set(job.features)
    fitted, plan = [], []
    for name in rows.table.frame.columns:
        if name in (job.target, COPY, UNIT):
            continue
        found = _fit_column(rows, name, job.types[name]) if name in features else None
        if found is None:
            plan.append(ColumnPlan(name, "unused", _why_unused(job, name)))
            continue
        found.encoding.typical = _typical(found, rows.table)
        fitted.append(found)
        plan.append(ColumnPlan(name, found.encoding.read_as, found.reason))
    if not fitted:
        cause = "No column is left to learn from: each is an id, a constant or left out by the job."
        raise job.error("data", cause, "Add columns that describe each row, or set a column's `types`.")
    return Encoder(encodings=[found.encoding for found in fitted]), _joined([found.block for found in fitted]), plan


def _joined(blocks: list[Array]) -> Array:
    with np.errstate(over="ignore"):
        return bounded(np.ascontiguousarray(np.concatenate([block.T for block in blocks], dtype=np.float32).T))


def _typical(fitted: Fitted, table: Table) -> list[list[float]]:
    """The middle of each third of the rows: by value, or for categories by frequency."""
    encoding, block, thirds = fitted.encoding, fitted.block, [1 / 2, 1 / 6, 5 / 6]
    if isinstance(encoding, CategoryEncoding):
        slots = encoding.slots_by_level[
            np.quantile(encoding.codes(table.sample(TYPICAL_SAMPLE)), thirds, method="lower")
        ]
    else:
        slots = np.quantile(block[~np.isnan(block[:, 0])][:TYPICAL_SAMPLE], thirds, axis=0, method="lower")
    return [list(map(float, row)) for row in slots]


def _why_unused(job: TableJob, name: str) -> Words:
    if name in job.other_labels:
        return Words("auxiliary: a label, not known at prediction", "補助ラベルのため、予測時には使いません")
    if name == job.group:
        return Words("the group: it only keeps rows together", "グループ列のため、分割にのみ使います")
    if name in job.ignore:
        return Words("ignored, or not in the population", "除外指定、または母集団にない列です")
    if name == job.id or job.types.get(name) == "id":
        return Words("an id: it differs from row to row", "行ごとに異なる ID です")
    return Words("empty, constant, or with no value that repeats", "空、一定、または同じ値が繰り返されない列です")


def _fit_column(rows: Rows, name: str, read_as: ColumnType) -> Fitted | None:
    if read_as == "category":
        return _fit_category(rows, name)
    if read_as == "text":
        return _fit_text(rows, name)
    values = numbers(rows.table, name, read_as)
    known = values[~np.isnan(values)]
    if not len(known) or (len(known) == len(values) and np.ptp(known) == 0):
        return None
    encoding, reason = (_date if read_as in DATES else _number)(rows.table, name, read_as, known)
    encoding.blank_share = 1 - len(known) / len(values)
    if missing := len(values) - len(known):
        reason = Words(
            f"{reason.en}; {missing:,} missing: a branch in trees, the median and a flag elsewhere",
            f"{reason.ja}。欠損 {missing:,} 件（木以外では中央値で補い、フラグを追加）",
        )
    return Fitted(encoding, encoding.encode(rows.table), reason)


def is_skewed(values: Array) -> bool:
    centred = values.astype(np.float64) - values.mean(dtype=np.float64)
    return not _is_flag(values) and bool(abs((centred * centred * centred).mean()) > SKEWED * centred.std() ** 3)


def _is_flag(values: Array) -> bool:
    return bool(((values == values.min()) | (values == values.max())).all())


def _number(_: Table, name: str, read_as: ColumnType, known: Array) -> tuple[Encoding, Words]:
    far_from_zero = abs(known.min()) > 100 * np.ptp(known)
    encoding = NumberEncoding(column=name, read_as=read_as, origin=known.min() if far_from_zero else 0)
    if _is_flag(known):
        return encoding, Words("two values: one flag", "2 値のため、1 つのフラグにします")
    if is_skewed(known):
        return encoding, Words(
            "skewed: as it is for trees, in rank bins for the rest", "偏りが大きいため、木以外では順位の区間に変換"
        )
    return encoding, Words(
        "as it is for trees, in rank bins for nets, scaled for linear models",
        "木はそのまま、ネットは順位の区間、線形モデルは尺度を変換",
    )


def _date(table: Table, name: str, read_as: ColumnType, known: Array) -> tuple[Encoding, Words]:
    every = DateEncoding(column=name, read_as=read_as, origin=known.min(), parts=list(DATE_PARTS)).encode(table)
    varies = np.nanmax(every, axis=0) > np.nanmin(every, axis=0)
    parts = [part for part, useful in zip(DATE_PARTS, varies, strict=True) if useful or part == "elapsed"]
    reason = Words(f"split into {', '.join(parts)}", f"{'、'.join(DATE_PARTS_JA[part] for part in parts)}に分解")
    return DateEncoding(column=name, read_as=read_as, origin=known.min(), parts=parts), reason


def _cross_fitted(rows: Rows, learn: Callable[[Array], Callable[[Array], Array]]) -> Array:
    """`learn(some rows)(other rows)` for each fold: (rows, k) estimates of the signal that never saw their own row."""
    estimates = np.zeros_like(rows.signal)
    for fold in np.unique(rows.folds):
        inside = rows.folds == fold
        estimates[inside] = learn(~inside)(inside)
    return estimates


def _by_frequency(counts: "Counter[str | None] | Counter[str]") -> list[str | None]:
    common = [value for value, count in counts.items() if count >= RAREST]
    return sorted(common, key=lambda value: (-counts[value], value or ""))  # type: ignore[index]


def _fit_category(rows: Rows, name: str) -> Fitted | None:
    counts = Counter(labels(rows.table[name]))
    levels = _by_frequency(counts)
    if len(counts) < 2 or not levels:
        return None
    many = len(levels) > ALL_FLAGGED
    encoding = CategoryEncoding(
        column=name,
        read_as="category",
        levels=levels,
        flagged=SOME_FLAGGED if many else len(levels),
        blank_share=counts[None] / len(rows.table),
    )
    rare = len(counts) - len(levels)
    pooled = Words(f"; {rare} rare ones pooled", f"。まれな {rare} 種類は 1 つに集約") if rare else Words("", "")
    codes, size = encoding.codes(rows.table), len(levels) + 1

    def means(among: Array) -> Array:
        sums = [np.bincount(codes[among], column[among], size) for column in rows.signal.T]
        return np.column_stack(sums) / (np.bincount(codes[among], minlength=size)[:, None] + PRIOR_ROWS)

    if not many:
        reason = Words(f"{len(counts)} values: a flag each", f"{len(counts)} 種類をフラグ化")
        # An order lets one cut do the work of many flags. Only values common in every fold get a place in it,
        # since for any other the mean would show a fold its own targets.
        by_fold = [np.bincount(codes[rows.folds == fold], minlength=size) for fold in range(rows.folds.max() + 1)]
        is_common = np.min(by_fold, axis=0) >= ORDERED_ROWS_A_FOLD
        if rows.signal.shape[1] == 1 and is_common.sum() >= FEWEST_ORDERED:
            encoding.statistics = (means(np.ones(len(codes), bool)) * is_common[:, None]).round(5).tolist()
            reason = Words(f"{reason.en}, and an order by the target", f"{reason.ja}し、目的変数による順序も使用")
        return Fitted(encoding, encoding.slots_by_level[codes], Words(reason.en + pooled.en, reason.ja + pooled.ja))

    frequency = np.log([*(counts[level] for level in levels), 1])
    encoding.statistics = np.column_stack([frequency, means(np.ones(len(codes), bool))]).round(5).tolist()
    block = encoding.slots_by_level[codes]
    block[:, SOME_FLAGGED + 1 :] = _cross_fitted(rows, lambda among: lambda others: means(among)[codes[others]])
    reason = Words(
        f"{len(counts):,} values: flags for the top {SOME_FLAGGED}, frequency, and out-of-fold target means{pooled.en}",
        f"{len(counts):,} 種類のため、上位 {SOME_FLAGGED} 種のフラグ、頻度、目的変数の平均（分割外）を使用{pooled.ja}",
    )
    return Fitted(encoding, block, reason)


def _fit_text(rows: Rows, name: str) -> Fitted | None:
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import lsqr

    texts = labels(rows.table[name])
    counts = Counter(chain.from_iterable(set(terms(text)) for text in texts))
    vocabulary = [term for term in _by_frequency(counts)[:VOCABULARY] if term]
    if not vocabulary:
        return None
    rarity = (1 + np.log(len(texts) / np.array([counts[term] for term in vocabulary]))).round(4)
    row, found, weights = term_weights(texts, {term: n for n, term in enumerate(vocabulary)}, rarity)
    tfidf = csr_array((weights, (row, found)), shape=(len(texts), len(vocabulary)))

    def ridge(among: Array) -> Array:
        some = tfidf[among]
        return np.array([lsqr(some, column[among], damp=1.5, iter_lim=30)[0] for column in rows.signal.T])

    encoding = TextEncoding(
        column=name,
        read_as="text",
        vocabulary=vocabulary,
        rarity=rarity.tolist(),
        coefficients=ridge(np.ones(len(texts), bool)).round(5).tolist(),
        flagged=min(ALL_FLAGGED, len(vocabulary)),
        blank_share=texts.count(None) / len(texts),
    )
    block = encoding.slots_of(texts, row, found, weights)
    block[:, : rows.signal.shape[1]] = _cross_fitted(rows, lambda among: lambda others: tfidf[others] @ ridge(among).T)
    reason = Words(
        f"free text: an out-of-fold TF-IDF score over {len(vocabulary):,} terms, common terms, and length",
        f"自由記述のため、{len(vocabulary):,} 語の TF-IDF スコア（分割外）、頻出語、文字数を使用",
    )
    return Fitted(encoding, block, reason)
