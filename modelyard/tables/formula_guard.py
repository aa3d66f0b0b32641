"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import polars as pl

FORMULA = r"^[\t\r]|^'+[=+@\t\r-]|^=.|^[+@-](?s:.*)([A-Za-z][\w.]*\(|[|!])"
"""Without a function or a link, text such as -aB3x or +81-90-1234 can run nothing, so it is written as it is."""
GUARDED = r"^'('*[=+@\t\r-])"


def with_guards(frame: pl.DataFrame) -> pl.DataFrame:
    def guarded(texts: pl.Expr) -> pl.Expr:
        return pl.when(texts.str.contains(FORMULA)).then(pl.lit("'") + texts).otherwise(texts).name.keep()

    frame = frame.cast({pl.Categorical: pl.String, pl.Enum: pl.String}).with_columns(guarded(pl.col(pl.String)))
    frame.columns = pl.DataFrame({"name": frame.columns}).select(guarded(pl.col("name"))).to_series().to_list()
    return frame


def without_guards(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.String).str.replace(GUARDED, "$1"))
