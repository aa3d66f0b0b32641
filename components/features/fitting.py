"""Learn each column's encoding from the training rows, and say why it was chosen."""

from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from modelyard.components.features.encoder import (
    DATE_PARTS,
    LARGEST,
    CategoryEncoding,
    ChoicesEncoding,
    DateEncoding,
    Encoder,
    Encoding,
    NestedEncoding,
    NumberEncoding,
    TextEncoding,
    bounded,
)
from modelyard.components.features.inference import column_type
from modelyard.components.features.job import TableJob
from modelyard.components.features.keys import COPY
from modelyard.components.features.structure import MAX_OPTIONS
from modelyard.components.features.text import term_weights, terms
from modelyard.errors import UserError, quoted
from modelyard.tables import cells
from modelyard.tables.columns import DATES, ColumnType, labels, mapped, numbers_or_infinities, unit_of
from modelyard.tables.handover import UNIT
from modelyard.tables.nested import fields_by_row, table_of_fields
from modelyard.tables.table import Array, Table
from modelyard.tables.zones import timestamps, zone_name, zone_of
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
MAX_FIELDS = 1100
MIN_FIELD_SHARE = 0.05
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
        found = _fit_column(rows, name, job.types[name], job.timezone) if name in features else None
        if found is None:
            plan.append(ColumnPlan(name, "unused", _why_unused(job, name)))
            continue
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
    if isinstance(encoding, NestedEncoding):
        slots = np.hstack([field.typical for field in encoding.fields.encodings])
    elif isinstance(encoding, CategoryEncoding):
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


def _fit_column(rows: Rows, name: str, read_as: ColumnType, zone: str | None) -> Fitted | None:
    if read_as == "category":
        fitted = _fit_category(rows, name)
    elif read_as == "choices":
        fitted = _fit_choices(rows, name)
    elif read_as == "text":
        fitted = _fit_text(rows, name)
    elif read_as == "nested":
        fitted = _fit_nested(rows, name, zone)
    elif read_as in DATES:
        fitted = _fit_date(rows.table, name, read_as, zone)
    else:
        fitted = _fit_number(rows.table, name, read_as)
    if fitted:
        fitted.encoding.typical = _typical(fitted, rows.table)
    return fitted


def _says_nothing(values: Array) -> bool:
    return bool(np.isnan(values).all() or (values == values[0]).all())


def _with_gaps(encoding: Encoding, block: Array, reason: Words) -> Fitted:
    missing = int(np.isnan(block[:, 0]).sum())
    encoding.blank_share = missing / len(block)
    if missing:
        reason = Words(
            f"{reason.en}; {missing:,} missing: a branch in trees, the median and a flag elsewhere",
            f"{reason.ja}。欠損 {missing:,} 件（木以外では中央値で補い、フラグを追加）",
        )
    return Fitted(encoding, block, reason)


def is_skewed(values: Array) -> bool:
    centred = values.astype(np.float64) - values.mean(dtype=np.float64)
    return not _is_flag(values) and bool(abs((centred * centred * centred).mean()) > SKEWED * centred.std() ** 3)


def _is_flag(values: Array) -> bool:
    return bool(((values == values.min()) | (values == values.max())).all())


def _fit_number(table: Table, name: str, read_as: ColumnType) -> Fitted | None:
    values = numbers_or_infinities(table, name, read_as)
    known = values[np.isfinite(values)]
    if not len(known) or _says_nothing(values):
        return None
    lowest, highest = np.clip([known.min(), known.max()], -LARGEST, LARGEST)
    span = highest - lowest or abs(lowest) or 1
    encoding = NumberEncoding(
        column=name,
        read_as=read_as,
        origin=known.min() if abs(known.min()) > 100 * np.ptp(known) else 0,
        unit=unit_of(table, name, read_as),
        percent_limit=max(1, 3 * abs(lowest), 3 * abs(highest)) if _has_percent_signs(table[name]) else None,
        infinities=(lowest - span, highest + span),
        blank_is_zero=read_as == "band" and not np.isnan(values).any() and "None" in labels(table[name]),
    )
    return _with_gaps(encoding, encoding.slots_of(values), _number_reason(encoding, known))


def _has_percent_signs(column: pl.Series) -> bool:
    return column.dtype == pl.String and 2 * column.str.contains("[%％]").sum() > column.count()


def _number_reason(encoding: NumberEncoding, known: Array) -> Words:
    if _is_flag(known):
        reason = Words("two values: one flag", "2 値のため、1 つのフラグにします")
    elif is_skewed(known):
        reason = Words(
            "skewed: as it is for trees, in rank bins for the rest", "偏りが大きいため、木以外では順位の区間に変換"
        )
    else:
        reason = Words(
            "as it is for trees, in rank bins for nets, scaled for linear models",
            "木はそのまま、ネットは順位の区間、線形モデルは尺度を変換",
        )
    if encoding.read_as == "band":
        return Words(f"each band's middle; {reason.en}", f"区間は中央の値に変換。{reason.ja}")
    if encoding.unit:
        return Words(f"in {encoding.unit}; {reason.en}", f"単位は {encoding.unit}。{reason.ja}")
    return reason


def _fit_date(table: Table, name: str, read_as: ColumnType, zone: str | None) -> Fitted | None:
    found = timestamps(table, name, read_as)
    if _says_nothing(found.seconds):
        return None
    if zone is None and found.is_zoned.any():
        zone = zone_of(table, name, read_as) or "UTC"
    seconds = found.local_clock(zone) if zone else found.seconds
    encoding = DateEncoding(
        column=name, read_as=read_as, origin=np.nanmin(seconds), parts=list(DATE_PARTS), timezone=zone
    )
    every = encoding.slots_of(seconds)
    useful = np.nanmax(every, axis=0) > np.nanmin(every, axis=0)
    useful[DATE_PARTS.index("elapsed")] = True
    encoding.parts = [part for part, kept in zip(DATE_PARTS, useful, strict=True) if kept]
    in_zone = (
        Words(f", in the zone {zone_name(zone)}", f"（タイムゾーンは {zone_name(zone)}）") if zone else Words("", "")
    )
    reason = Words(
        f"split into {', '.join(encoding.parts)}{in_zone.en}",
        f"{'、'.join(DATE_PARTS_JA[part] for part in encoding.parts)}に分解{in_zone.ja}",
    )
    return _with_gaps(encoding, every[:, useful], reason)


def _fit_choices(rows: Rows, name: str) -> Fitted | None:
    ticked = mapped(rows.table[name], cells.choices)
    options = [option for option in _by_frequency(Counter(chain.from_iterable(ticked)))[:MAX_OPTIONS] if option]
    if not options or len(set(ticked)) < 2:
        return None
    blank_share = ticked.count(frozenset()) / len(ticked)
    encoding = ChoicesEncoding(column=name, read_as="choices", options=options, blank_share=blank_share, new_share=0)
    block = encoding.encode(rows.table)
    encoding.new_share = float(encoding.is_unseen(block).mean())
    reason = Words(
        f"several answers in a cell: their count, and a flag for each of {len(options)} options",
        f"複数回答のため、選択数と {len(options)} 個の選択肢ごとのフラグを使用",
    )
    return Fitted(encoding, block, reason)


def _fit_nested(rows: Rows, name: str, zone: str | None) -> Fitted | None:
    by_row = fields_by_row(rows.table, name)
    counts = Counter(chain.from_iterable(by_row))
    paths = [path for path, count in counts.most_common(MAX_FIELDS) if count >= MIN_FIELD_SHARE * len(by_row)]
    fields = rows._replace(table=table_of_fields(rows.table, name, by_row, paths))
    fitted = [found for field in fields.table.frame.columns if (found := _fit_field(fields, field, zone))]
    if not fitted:
        return None
    encoding = NestedEncoding(
        column=name,
        read_as="nested",
        fields=Encoder(encodings=[found.encoding for found in fitted]),
        blank_share=by_row.count({}) / len(by_row),
    )
    names = quoted(found.encoding.column for found in fitted)
    reason = Words(f"taken apart into {names}", f"{names} に分解")
    return Fitted(encoding, np.hstack([found.block for found in fitted]), reason)


def _fit_field(rows: Rows, name: str, zone: str | None) -> Fitted | None:
    try:
        read_as = column_type(rows.table, name, as_feature=True)
    except UserError:  # The job's `types` cannot name a field, so there would be no way to settle the doubt.
        read_as = "category"
    if read_as == "id" and rows.table[name].dtype.is_numeric() and name.endswith("]"):
        read_as = "number"  # A list holds no row counter.
    return _fit_column(rows, name, read_as, zone) if read_as and read_as != "id" else None


def _new_share(codes: Array, folds: Array, unseen: int) -> float:
    """The largest share of a fold's rows whose values the other folds would not have taught.

    Folds are periods or groups where the job has them, so this also covers values that each month or shop brings.
    """
    by_fold = np.array([np.bincount(codes[folds == fold], minlength=unseen + 1) for fold in np.unique(folds)])
    is_new = by_fold.sum(axis=0) - by_fold < RAREST
    is_new[:, unseen] = True
    return float(((by_fold * is_new).sum(axis=1) / by_fold.sum(axis=1)).max())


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
    encoding.new_share = _new_share(codes, rows.folds, len(levels))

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
