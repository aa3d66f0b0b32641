"""`modelyard init`: a commented job file, drafted from a table."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from modelyard.components.automl.target_shape import TargetShape
from modelyard.components.automl.task_inference import infer_task
from modelyard.components.features.inference import ID_NAME
from modelyard.components.features.job import TableJob
from modelyard.components.thresholds.amounts import read_amounts
from modelyard.errors import UserError
from modelyard.job import Job
from modelyard.job_file import load_job
from modelyard.kinds import kind_named
from modelyard.locations import is_cloud
from modelyard.settings import ReadSettings
from modelyard.storage import written_whole
from modelyard.tables.columns import DATES
from modelyard.words import silenced, tell


def write_draft(data: str, target: str | None, kind: str | None, output: Path, read: ReadSettings) -> str:
    if output.exists() and output.stat().st_size:
        raise UserError(str(output), "This file already exists.", "Move it away, or name another with -o.")
    settings = {"data": data, "target": target, "read": read.model_dump(exclude_defaults=True)}
    job = _settled(settings, kind or (_kind_for(settings, target) if target else "catalog"))
    written = (
        data if is_cloud(data) else Path(os.path.relpath(Path(data).resolve(), output.resolve().parent)).as_posix()
    )
    text = _draft(job, written)
    with written_whole(output) as draft:
        draft.write_text(text, encoding="utf-8")
    return text


def _settled(settings: dict[str, Any], kind: str) -> Job:
    given = load_job(None, settings | {"kind": kind}, source="init")
    try:
        return kind_named(kind).trainer.settle(given, None)
    except UserError as error:
        if settings["target"]:
            raise
        raise UserError(error.place, error.cause, f"{error.fix} To predict a column, add --target.") from None


def _kind_for(settings: dict[str, Any], target: str) -> str:
    """Counts and survey bands are quantities; all else is for AutoML."""
    with silenced():  # The table is read again for the job of that kind.
        table = load_job(None, settings | {"kind": "automl"}, source="init").table("data")
    try:
        amounts = read_amounts(table, target)
    except UserError:
        return "automl"
    values, counts = np.unique(amounts.values[~np.isnan(amounts.values)], return_counts=True)
    shape = TargetShape.of(values, counts) if len(values) > 2 else None
    if amounts.bands or (shape and shape.is_count and infer_task(shape).task == "regression"):
        tell(f"{target!r} looks like a count, so this is a quantity job. For one number a row, use --kind automl.")
        return "quantity"
    return "automl"


def _draft(job: Job, data: str) -> str:
    table, types = job.table("data"), job.types if isinstance(job, TableJob) else {}
    keys = [name for name, read_as in types.items() if read_as == "id" or ID_NAME.search(name)]
    ids = sorted((name for name in keys if table[name].is_unique().all()), key=lambda name: not ID_NAME.search(name))
    groups = [name for name in keys if name not in ids and types[name] == "id"]
    dates = [name for name, read_as in types.items() if read_as in DATES]
    # Without the name of an id, a unique column may be a row counter, which would change with every export.
    id_column = job.id or next(filter(ID_NAME.search, ids), None)
    name = re.sub(r"[^\w.-]+", "-", Path(data).stem).strip("-.")[:100] or "model"
    read = job.read.model_dump(exclude_defaults=True, exclude={"labels"})
    lines = [
        _line("name", name, "The model's name in the registry."),
        _line("kind", job.kind),
        _line("data", data, f"{len(table):,} rows. Paths are relative to this file."),
        *([_line("read", read, "How the file is read. Correct what is wrong.")] if read else []),
        *([_line("target", job.target)] if isinstance(job, TableJob) else []),
        *(_line(key, value, comment, bool(value)) for key, (value, comment) in job.drafted().items()),
        _line("id", id_column or "COLUMN", "Copied into the predictions.", bool(id_column)),
        _line("group", next(iter(groups), "COLUMN"), "Rows that share it stay on one side of the split.", bool(groups)),
        _line("time", next(iter(dates), "COLUMN"), "Test on the latest rows rather than on random ones.", False),
        _line("ignore", [], "Columns that are not known when you predict.", False),
        _line("time_budget", 120, "Seconds of training, at most. More buys more members and more tuning.", False),
        _line("language", "ja", "The report's language: en or ja.", False),
    ]
    return "\n".join(lines) + "\n"


def _line(key: str, value: object, comment: str = "", active: bool = True) -> str:
    # Inside a flow list, the library quotes whatever needs it and keeps to one line.
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    written = yaml.safe_dump([value], default_flow_style=True, default_style=style, allow_unicode=True, width=10**6)
    setting = f"{'' if active else '# '}{key}: {written.strip()[1:-1]}"
    return f"{setting:<30}  # {comment}" if comment else setting
