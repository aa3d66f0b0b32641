"""What the pipeline adds to `fit` on the demo, and how long a rerun and `--help` take. Medians of three."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import timed

import modelyard

JOB = Path(modelyard.__file__).parent / "examples/quantity/job.yaml"
COMMAND = Path(sys.executable).with_name("modelyard")
COMMANDS = {
    "fit": [sys.executable, "-c", "import modelyard, sys; modelyard.fit(sys.argv[1])", JOB],
    "first run": [COMMAND, "run", JOB],
    "unchanged rerun": [COMMAND, "run", JOB],
    "--help": [COMMAND, "--help"],
}


def once() -> list[float]:
    with tempfile.TemporaryDirectory() as home:
        options = {"env": os.environ | {"MODELYARD_HOME": home}, "check": True, "capture_output": True}
        return [timed(lambda command=command: subprocess.run(command, **options))[1] for command in COMMANDS.values()]


if __name__ == "__main__":
    for name, seconds in zip(COMMANDS, zip(*(once() for _ in range(3)), strict=True), strict=True):
        print(f"{name}: {statistics.median(seconds):.2f} s")
