"""Copy a job's local inputs to the bucket. Each is named by its contents, so nothing is uploaded twice."""

import json
import os
import tempfile
from pathlib import Path

from modelyard import locations
from modelyard.job import Job
from modelyard.kinds import kind_named
from modelyard.settings import CloudSettings
from modelyard.storage import digest
from modelyard.tables.parts import parts_of, sheet_of


class Uploader:
    def __init__(self, cloud: CloudSettings) -> None:
        self.folder = cloud.place("inputs")

    def __call__(self, location: str, is_table: bool = False) -> str:
        """The address of a file's or a folder's copy. An address, or the name of a model, stays as it is."""
        file, mark, sheet = location.partition("#") if sheet_of(location) else (location, "", "")
        is_folder, parts = Path(file).is_dir(), parts_of(file)
        if locations.is_cloud(location) or not (is_folder or parts):
            return location
        top = Path(file)
        if not is_folder and parts != [file]:  # A glob's matches become a folder.
            top = Path(os.path.commonpath([Path(part).parent for part in parts]))
        # Whatever else lies among a table's parts stays here.
        paths = locations.files_under(file) if is_folder and not (is_table and parts) else parts
        files = {path: Path(path).relative_to(top.parent).as_posix() for path in paths}
        contents = [(name, locations.content_digest(file)) for file, name in files.items()]
        root = f"{self.folder}/{digest(json.dumps(contents))[:32]}"
        for file, name in files.items():
            if not locations.exists(f"{root}/{name}"):
                locations.upload(Path(file), f"{root}/{name}")
        return f"{root}/{top.name}{mark}{sheet}"

    def job(self, job: Job, settled: Job) -> str:
        """The address of a job file that says the same and names nothing on this machine."""
        kind = kind_named(job.kind)
        with tempfile.TemporaryDirectory() as scratch:
            settings = job.model_dump(mode="json", exclude_defaults=True, exclude=set(job.FOLDERS)) | {"name": job.name}
            settings |= job.inputs() | (kind.indexer.portable(settled, self, Path(scratch)) if kind.indexes else {})
            settings |= {key: self(settings[key], is_table=True) for key in job.inputs()}
            (path := Path(scratch) / "job.yaml").write_text(json.dumps(settings, indent=1, ensure_ascii=False), "utf-8")
            return self(str(path))
