"""Convert Arrow columns to polars, which has no type for some of them."""

import re
from typing import Any

import polars as pl

MAX_DECIMAL_BITS = 128
PART_HOUR_OFFSET = re.compile(r"[+-]\d\d:?(?!00)\d\d")


def is_plain(arrow_type: Any) -> bool:
    """Tell whether polars can hold a column of this type, and write it to Parquet."""
    import pyarrow as pa

    types = pa.types
    if isinstance(arrow_type, pa.BaseExtensionType):
        return False
    if types.is_dictionary(arrow_type):
        return is_plain(arrow_type.value_type)
    if types.is_timestamp(arrow_type):
        return not PART_HOUR_OFFSET.fullmatch(arrow_type.tz or "")
    if types.is_decimal(arrow_type):
        return bool(arrow_type.bit_width <= MAX_DECIMAL_BITS)
    if any(
        test(arrow_type) for test in (types.is_list_view, types.is_large_list_view, types.is_union, types.is_interval)
    ):
        return False
    fields = [arrow_type.field(number).type for number in range(arrow_type.num_fields)]
    return all(map(is_plain, fields)) and (bool(fields) or not types.is_struct(arrow_type))


def series_from_arrow(name: str, array: Any) -> pl.Series:
    """Convert a column. If polars lacks its type, its cells become the text that a CSV file would have."""
    import pyarrow as pa

    if is_plain(array.type):
        return pl.Series(name, array)
    if isinstance(array.type, pa.BaseExtensionType) and array.type != pa.uuid():
        return series_from_arrow(name, array.cast(array.type.storage_type))
    return pl.Series(name, list(map(_text, array)), pl.String)


def _text(cell: Any) -> str | None:
    try:
        return str(cell.as_py()) if cell.is_valid else None
    except OverflowError:  # Databases write a time past the year 9999 for "never".
        return None
