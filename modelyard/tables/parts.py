"""Which files a table's location stands for: one file, a workbook's sheet, a folder of parts, or a glob."""

import fnmatch
import re
from urllib.parse import unquote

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
SHARD = re.compile(r"(.*/)?(part-\d{5}[^./]*|[^./]*\d{12}|\d{6}_\d+)(\.c\d+)?(?P<json>\.json)?(\.gz)?")
"""Spark, BigQuery and Hive give their files such names, with .json for JSON Lines or with no extension."""
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def sheet_of(location: str) -> str | None:
    return found[2] if (found := SHEET.fullmatch(location)) else None


def format_of(location: str) -> str | None:
    """Name a file's format. That of a "shard" is known only from its contents."""
    name = (found[1] if (found := SHEET.fullmatch(location)) else location).lower()
    if shard := SHARD.fullmatch(name):
        return "jsonl" if shard["json"] else "shard"
    return next((form for suffix, form in FORMATS.items() if name.endswith(suffix)), None)


def parts_of(location: str) -> list[str]:
    """List the files in the order in which people count, so that part-2 comes before part-10. There may be none."""
    if locations.exists(file := found[1] if (found := SHEET.fullmatch(location)) else location):
        return [file]
    folder, files = location, locations.files_under(location)
    if not files and WILDCARD.search(location):
        folder = _fixed_folder(location)
        files = [file for file in locations.files_under(folder or ".") if _matches(file, location.removeprefix("./"))]
    files = [file for file in files if format_of(file) and not _is_hidden(file.removeprefix(folder.removeprefix("./")))]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file))


def _fixed_folder(pattern: str) -> str:
    """Return the part of a glob before the first name that has a wildcard."""
    folder, slash, _ = WILDCARD.split(pattern)[0].rpartition("/")
    return folder + slash


def _matches(file: str, pattern: str) -> bool:
    """Tell whether a glob matches the file or a partition that it is in. `glob` cannot list a bucket."""
    if "**" in pattern:
        return fnmatch.fnmatchcase(file, pattern.replace("**/", "*"))
    names, depth = file.split("/"), pattern.rstrip("/").count("/") + 1
    is_in_reach = len(names) == depth or (len(names) > depth and "=" in names[depth - 1])
    return is_in_reach and fnmatch.fnmatchcase("/".join(names[:depth]), pattern.rstrip("/"))


def _is_hidden(path: str) -> bool:
    """Spark leaves _SUCCESS and _temporary/ among the parts, and Excel a ~$ lock beside an open workbook."""
    return any(name.startswith(("_", ".", "~$")) and "=" not in name for name in path.split("/"))


def partition_of(file: str, location: str) -> dict[str, str | None]:
    """Return the columns that a part's folders stand for, as in year=2024/part-0.parquet."""
    if file == location or sheet_of(location):
        return {}
    folder = location.removeprefix("./")
    inner = file.removeprefix(folder if file.startswith(folder) else _fixed_folder(folder))
    pairs = re.findall(r"([^/=]+)=([^/]*)/", inner)
    return {unquote(name): None if value == NULL_PARTITION else unquote(value) for name, value in pairs}


def table_digest(location: str) -> str:
    parts = parts_of(location)
    if parts == [location]:
        return locations.content_digest(location)
    return digest(
        str([sheet_of(location), *((partition_of(part, location), locations.content_digest(part)) for part in parts)])
    )
