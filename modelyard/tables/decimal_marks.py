"""In 2.573 or 2,573, the mark may stand before decimals or between thousands. The rest of the file may tell which."""

from typing import Literal

import polars as pl

DecimalMark = Literal[".", ",", "unclear", ""]
"""Empty where nothing speaks against a column's own type."""
EITHER_MARK = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"
EVIDENCE_ROWS = 1000


def decimal_mark(texts: pl.DataFrame, delimiter: str) -> DecimalMark:
    cells = pl.concat([pl.Series(dtype=pl.String), *texts.head(EVIDENCE_ROWS)])

    def has(point: str, thousands: str) -> bool:
        clear = rf"^\D{{0,4}}(\d+[{point}](\d\d?|\d{{4,}})|\d{{1,3}}([{thousands}]\d{{3}})+[{point}]\d+)\D{{0,4}}$"
        return cells.str.contains(clear).any()

    points, commas = has(".", ","), delimiter != "," and has(",", ".")
    if points != commas:
        return "." if points else ","
    return "unclear" if commas or delimiter == ";" else ""
