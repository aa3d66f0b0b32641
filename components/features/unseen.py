"""Refuse an input in which a column that the model relies on holds mostly values that it has never seen."""

from collections import Counter
from collections.abc import Collection

from modelyard.components.features.encoder import CategoryEncoding, ChoicesEncoding, Encoder
from modelyard.errors import UserError, quoted
from modelyard.tables import cells
from modelyard.tables.columns import labels
from modelyard.tables.table import Array, Table
from modelyard.words import tell

MIN_ROWS = 20
"""In a smaller input, the unseen values may just be a few new ones."""
MAX_UNSEEN_SHARE = 0.5
MAX_EXPECTED_SHARE = 0.25
"""A column that had more rare or new values than this in training is expected to bring new ones."""
MIN_EMPTIED_ROWS = 5
SHOWN_VALUES = 3


def _refuse_merged_levels(encoding: CategoryEncoding, table: Table) -> None:
    """pandas reads both "NA" and "None" as empty, and both "01" and "1" as 1, so the value is lost."""
    for key, levels in encoding.alike_levels.items():
        column = table[encoding.column]
        if key:
            lost = column.dtype.is_numeric() and key in map(cells.loose_label, column.unique())
        else:
            lost = (
                None not in levels and column.null_count() >= MIN_EMPTIED_ROWS and not set(levels) & set(labels(column))
            )
        if lost:
            cause = f"The training rows had {quoted(levels)}, which this input seems to have turned into one value."
            fix = "Read the column as text, as with `pd.read_csv(path, dtype=str, keep_default_na=False)`."
            raise UserError(f"{table.source}, column {encoding.column!r}", cause, fix)


class UnseenValues:
    """Counts unseen values over the batches of one input."""

    def __init__(self, encoder: Encoder, relied_on: Collection[str]) -> None:
        self.encoder, self.relied_on = encoder, relied_on
        self.rows, self.source = 0, ""
        self.uncounted: list[tuple[Table, Array]] = []
        self.counts: dict[str, Counter[str]] = {}

    def add(self, table: Table, matrix: Array) -> None:
        self.rows, self.source = self.rows + len(table), table.source
        self.uncounted.append((table, matrix))
        if self.rows >= MIN_ROWS:  # Before that, counting would slow a small prediction for nothing.
            while self.uncounted:
                self._count(*self.uncounted.pop())

    def _count(self, table: Table, matrix: Array) -> None:
        for encoding in self.encoder.encodings:
            name = encoding.column
            if not isinstance(encoding, CategoryEncoding | ChoicesEncoding) or name not in self.relied_on:
                continue
            if isinstance(encoding, CategoryEncoding):
                _refuse_merged_levels(encoding, table)
            if encoding.new_share <= MAX_EXPECTED_SHARE:
                unseen = encoding.is_unseen(matrix[:, self.encoder.slots[name]]).nonzero()[0]
                if len(unseen):
                    self.counts.setdefault(name, Counter()).update(filter(None, labels(table[name].gather(unseen))))

    def check(self) -> None:
        for name, counts in self.counts.items():
            if counts.total() <= MAX_UNSEEN_SHARE * self.rows:
                continue
            examples = quoted(value[:60] for value, _ in counts.most_common(SHOWN_VALUES))
            cause = (
                f"{counts.total():,} of {self.rows:,} rows have values that the model has not seen, such as "
                f"{examples}, and the model relies on this column."
            )
            place = f"{self.source}, column {name!r}"
            if len(counts) > 1:
                fix = f"Spell them as the training rows did ({self._known(name)}), or retrain with the new values."
                raise UserError(place, cause, fix)
            # The rows of one new shop or product are an ordinary input.
            tell(f"{place}: {cause}")

    def _known(self, name: str) -> str:
        encoding = next(one for one in self.encoder.encodings if one.column == name)
        assert isinstance(encoding, CategoryEncoding | ChoicesEncoding)
        values = encoding.levels if isinstance(encoding, CategoryEncoding) else encoding.options
        return quoted([value for value in values if value][:SHOWN_VALUES])
