"""Run a compiled pipeline as a cluster would: each task on an empty disk, with only its declared artifacts.

usage: python cluster.py PIPELINE.json ARGUMENTS.json FOLDER [CONTAINER COMMAND...]

KFP's local runner orders the tasks and keeps the cache. In the container command, {disk} stands for the task's folder.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from kfp import components, local
from kfp.local import status, subprocess_task_handler

MACHINE = ("STORAGE_EMULATOR_HOST", "MODELYARD_VERTEX_ENDPOINT", "NO_GCE_CHECK", "OMP_NUM_THREADS", "PYTHONPATH")


def copy(source, target):
    if Path(source).is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    elif Path(source).is_file():
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def artifacts(side):
    return [
        artifact["uri"] for listed in side.get("artifacts", {}).values() for artifact in listed.get("artifacts", [])
    ]


def run_apart(task, store, container):
    given = json.loads(task.full_command[task.full_command.index("--executor_input") + 1])
    with tempfile.TemporaryDirectory() as disk:
        for uri in artifacts(given.get("inputs", {})):
            copy(uri, uri.replace(store, disk))
        command = [part.replace(store, disk) for part in task.full_command]
        variables = {name: os.environ[name] for name in MACHINE if name in os.environ} | task.env_vars
        if container:
            subprocess.run(["chmod", "-R", "a+rwX", disk], check=True)
            command = [
                *(part.replace("{disk}", disk) for part in container),
                "env",
                *map("=".join, variables.items()),
                *command,
            ]
        machine = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": disk, "CI": "true"}
        finished = subprocess.run(command, cwd=disk, env=os.environ if container else machine | variables, check=False)
        for uri in artifacts(given["outputs"]):
            copy(uri.replace(store, disk), uri)
        output = Path(given["outputs"]["outputFile"])
        if (written := Path(str(output).replace(store, disk))).is_file():
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_text(written.read_text().replace(disk, store))
    return status.Status.FAILURE if finished.returncode else status.Status.SUCCESS


if __name__ == "__main__":
    pipeline, arguments, folder, *container = sys.argv[1:]
    subprocess_task_handler.SubprocessTaskHandler.run = lambda task: run_apart(task, folder, container)
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=folder, enable_caching=True)
    components.load_component_from_file(pipeline)(**json.loads(Path(arguments).read_text()))
