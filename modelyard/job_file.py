"""Read a job from its YAML file and from keywords, strictly."""

import json
import os
import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError

from modelyard import locations
from modelyard.errors import UserError, quoted, suggestion
from modelyard.job import SECTIONS, Job
from modelyard.kinds import KINDS, kind_named
from modelyard.model_format import MANIFEST
from modelyard.settings import CloudSettings, DeploySettings
from modelyard.tables.parts import format_of, parts_of
from modelyard.tables.table import Table, is_frame

MAX_BYTES, DEEPEST, MOST_NESTED_VALUES = 1_000_000, 3, 50
PATTERN_ADVICE = {
    "name": "Use up to 100 letters, digits, '-', '_' and '.', with no spaces",
    "cpu": "Write it like 4 or 500m",
    "memory": "Write it like 16G or 512Mi",
    "endpoint": "Use lower-case letters, digits and '-'",
}
LEFT_OPEN = ("", "~", "null")


def load_job(path: str | os.PathLike[str] | None, overrides: Mapping[str, Any] = {}, source: str = "the call") -> Job:
    """The job in the file at `path`, with `overrides` on top. Paths in it come back absolute."""
    written, places = _read(os.fspath(path)) if path is not None else ({}, {})
    places |= dict.fromkeys(overrides, source)
    source = source if path is None else str(path)
    frames = {key: Table.of(value, source=f"the {key} frame") for key, value in overrides.items() if is_frame(value)}
    given = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in overrides.items()}
    given |= {key: value.tolist() for key, value in given.items() if hasattr(value, "tolist")}
    given |= {key: table.source for key, table in frames.items()}
    settings = {key: value for key, value in (written | given).items() if value is not None}

    job = _validate(settings, places, source)
    if path is not None and "name" not in settings:
        raise UserError(source, "The key 'name' is missing.", "Add a line such as `name: visits`.")
    folder = "." if path is None else locations.folder_of(os.fspath(path))
    located = {
        key: _locate(job, key, "." if key in overrides else folder, places[key])
        for key in job.inputs()
        if key not in frames
    }
    job = job.seen_from(folder, set(type(job).model_fields) - set(overrides)).seen_from(".", set(overrides))
    return job.replacing(**located).given(frames, places)


def job_from_json(text: str) -> Job:
    """A job as `model_dump_json` wrote it, for one step of the pipeline or in a saved model."""
    return job_from_settings(json.loads(text), "the job")


def job_from_settings(settings: dict[str, Any], source: str) -> Job:
    """A job whose paths are taken as they are."""
    return _validate(settings, {}, source).given({}, dict.fromkeys(settings, source))


def _read(path: str) -> tuple[dict[str, Any], dict[str, str]]:
    """The file's settings and the line of each. Values stay text, so that `target: no` names a column."""
    try:
        if (copy := locations.local_copy(path)).stat().st_size > MAX_BYTES:
            raise UserError(path, "This is too large for a job file.", "Give the job's YAML file, not its data.")
        root = yaml.compose(copy.read_bytes(), Loader=yaml.BaseLoader)
    except OSError as error:
        raise UserError(path, f"{error.strerror}.", "Give a job file; `modelyard init` drafts one.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "Check its indentation, and put values with punctuation in single quotes."
        raise UserError(f"{path}, line {line}", f"This is not valid YAML ({error.problem}).", fix) from None
    except (yaml.YAMLError, RecursionError):
        raise UserError(path, "This cannot be read as YAML text.", "Save the job file as UTF-8.") from None
    if not isinstance(root, yaml.MappingNode):
        raise UserError(path, "This is not a job file.", "Write one `key: value` a line.")
    settings: dict[str, Any] = {}
    places: dict[str, str] = {}
    for key_node, node in root.value:
        key, place = str(key_node.value), f"{path}, line {key_node.start_mark.line + 1}"
        if key in places:
            raise UserError(place, f"The key {key!r} appears twice.", "Keep one of them.")
        places[key], settings[key] = place, _value(node, place)
    return settings, places


def _value(node: yaml.Node, place: str, depth: int = 0) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return None if not depth and node.value in LEFT_OPEN else node.value
    # Lists hold only words, and sections only a few keys, so YAML's anchors cannot multiply a small file.
    if depth == DEEPEST or (depth > 0 and len(node.value) > MOST_NESTED_VALUES):
        raise UserError(place, "This is nested too deeply.", "Give a value, a list or `name: value` pairs.")
    if isinstance(node, yaml.SequenceNode):
        values = [_value(item, place, DEEPEST) for item in node.value]
        _refuse_thousands(node.value, place)
        return values
    keys = [_value(key, place, DEEPEST) for key, _ in node.value]
    if len(set(keys)) < len(keys):
        raise UserError(place, f"The key {max(keys, key=keys.count)!r} appears twice.", "Keep one of them.")
    return {key: _value(item, place, depth + 1) for key, (_, item) in zip(keys, node.value, strict=True)}


def _refuse_thousands(items: list[yaml.Node], place: str) -> None:
    """To YAML, [100, 1,500] is three numbers."""
    tight = [
        (one.value, other.value) for one, other in pairwise(items) if other.start_mark.index == one.end_mark.index + 1
    ]
    for before, after in tight:
        if re.fullmatch(r"\d{1,3},\d{3}", f"{before},{after}") and (len(tight) < len(items) - 1 or after[0] == "0"):
            raise UserError(place, f"{before},{after} would be read as two numbers.", "Write it without the comma.")


def _validate(settings: dict[str, Any], places: dict[str, str], source: str) -> Job:
    if "kind" not in settings:
        raise UserError(source, "The key 'kind' is missing.", f"Add it with one of {quoted(KINDS)}.")
    job_class = kind_named(str(settings["kind"]), places.get("kind", source)).job_class
    try:
        return job_class.model_validate(settings)
    except ValidationError as error:
        # A misspelt key also shows as a missing one; the misspelling is the cause.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    key = str(problem["loc"][0]) if problem["loc"] else ""
    place, said = places.get(key, source), problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden" and len(problem["loc"]) > 1:
        inner, section = str(problem["loc"][-1]), _section_at(job_class, problem["loc"][:-1])
        raise UserError(place, f"`{key}` has no key {inner!r}.", suggestion(inner, section.model_fields))
    if problem["type"] == "extra_forbidden":
        cause = f"Jobs of kind {settings['kind']} have no key {key!r}."
        raise UserError(place, cause, suggestion(key, job_class.model_fields))
    if problem["type"] == "missing":
        raise UserError(source, f"The key {key!r} is missing.", f"Add a line `{key}: ...`.")
    if problem["type"] == "string_pattern_mismatch":
        said = PATTERN_ADVICE[str(problem["loc"][-1])]
    key = (
        ".".join(str(part) for part in problem["loc"] if str(part).isidentifier())
        if key in (*SECTIONS, "read")
        else key
    )
    cause = f"`{key}` cannot be {problem['input']!r}." if key else "Two settings conflict."
    raise UserError(place, cause, f"{said}.")


def _section_at(section: Any, keys: tuple[int | str, ...]) -> Any:
    """The class of the settings nested under these keys, through optional sections and mappings of sections."""
    for key in keys:
        if field := section.model_fields.get(key):
            section = next(
                kind for kind in (field.annotation, *get_args(field.annotation)) if hasattr(kind, "model_fields")
            )
    return section


def _locate(job: Job, key: str, folder: str, place: str) -> str:
    written = job.inputs()[key]
    if "://" in written and not locations.is_cloud(written):
        raise UserError(place, f"{written!r} is neither a path nor gs://.", "Download the file and give its path.")
    if re.search("[\x00-\x1f]", written):
        raise UserError(place, "In double quotes, a backslash does not stand for itself.", "Use single quotes, or /.")
    location = locations.joined(folder, written)
    if parts_of(location) or (key in job.MODEL_INPUTS and locations.exists(f"{location}/{MANIFEST}")):
        return location
    path = Path(location)
    if key in job.MODEL_INPUTS and not format_of(location):
        return written
    nearby = [file.name for file in path.parent.glob("*") if format_of(file.name)]
    fix = suggestion(path.name, nearby) if nearby else "Paths are relative to the job file."
    raise UserError(place, f"There is no file {location}.", fix)


def read_sections(path: str | None) -> tuple[CloudSettings, DeploySettings]:
    """A job file's `cloud` and `deploy`, for commands that do not need its data."""
    if path is None:
        return CloudSettings(), DeploySettings()
    job = _validate(*_read(path), path)
    return job.cloud, job.deploy or DeploySettings()
