"""Which files a table's location stands for: one file, a workbook's sheet, a folder of parts, or a glob."""

import fnmatch
import re
from pathlib import PurePosixPath

from modelyard import locations
from modelyard.storage import digest

FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz"], "csv"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "xlsx"),
    **dict.fromkeys([".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz"], "jsonl"),
}
SHEET = re.compile(r"(?i)(.*\.(?:xls[xm]?|ods))#([^/]+)")
WILDCARD = re.compile(r"[*?\[]")


def sheet_of(location: str) -> str | None:
    return found[2] if (found := SHEET.fullmatch(location)) else None


def format_of(location: str) -> str | None:
    name = (found[1] if (found := SHEET.fullmatch(location)) else location).lower()
    return next((form for suffix, form in FORMATS.items() if name.endswith(suffix)), None)


def parts_of(location: str) -> list[str]:
    """In the order in which people count, so that part-2 comes before part-10. It is empty if there are none."""
    if locations.exists(file := found[1] if (found := SHEET.fullmatch(location)) else location):
        return [file]
    files = [file for file in locations.files_under(location) if format_of(file)]
    if not files and (wildcard := WILDCARD.search(location)):
        folder, depth = location[: wildcard.start()].rpartition("/")[0], location.count("/")
        files = [
            file
            for file in locations.files_under(folder or ("/" if location.startswith("/") else "."))
            if fnmatch.fnmatchcase(file, location.removeprefix("./"))
            and ("**" in location or file.count("/") == depth - location.startswith("./"))
        ]
    # Spark leaves _SUCCESS, and Excel a ~$ lock beside an open workbook.
    files = [file for file in files if not PurePosixPath(file).name.startswith(("_", ".", "~$"))]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file))


def partition_of(file: str, location: str) -> dict[str, str]:
    """The columns that a part's folders stand for, as in year=2024/part-0.parquet."""
    inner = file.removeprefix(WILDCARD.split(location)[0].removeprefix("./")) if file != location else ""
    return dict(re.findall(r"([^/=]+)=([^/]*)/", inner))


def table_digest(location: str) -> str:
    parts = parts_of(location)
    if parts == [location]:
        return locations.content_digest(location)
    return digest(
        str([sheet_of(location), *((partition_of(part, location), locations.content_digest(part)) for part in parts)])
    )
