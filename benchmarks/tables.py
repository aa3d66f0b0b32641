"""modelyard beside AutoGluon on table sets, one fresh process at a time. Prints a Markdown table."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from measure import loss, prediction_speed, read_job, test_table, timed

FIGURES = {"loss": "{:.5g}", "fit_s": "{:.1f}", "row_ms": "{:.2f}", "rows_per_s": "{:,.0f}"}
LARGE_BYTES = 2_000_000


def measure_here(folder: Path, budget: float | None) -> dict[str, float]:
    import modelyard

    job = read_job(folder)
    model, seconds = timed(lambda: modelyard.fit(folder / "job.yaml", time_budget=budget))
    rows, truth = test_table(folder, job)
    return {"loss": loss(job, model.predict(rows), truth), "fit_s": seconds, **prediction_speed(model.predict, rows)}


def _in_process_of_its_own(*command: object) -> dict[str, float]:
    finished = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
    return dict(json.loads(finished.stdout.splitlines()[-1]))


def _row(name: str, figures: dict[str, float]) -> str:
    return f"| {name} | {' | '.join(form.format(figures[key]) for key, form in FIGURES.items())} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each with job.yaml, train.parquet and test.parquet")
    parser.add_argument("--peer", type=Path, help="the Python of AutoGluon's environment")
    parser.add_argument("--preset", choices=["medium", "best"], default="medium")
    parser.add_argument("--time-budget", type=float)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.here:
        print(json.dumps(measure_here(args.folders[0], args.time_budget)))
        return
    print(f"| | {' | '.join(FIGURES)} |\n|{'---|' * (len(FIGURES) + 1)}")
    ratios = []
    for folder in args.folders:
        budget = ["--time-budget", args.time_budget] if args.time_budget else []
        ours = _in_process_of_its_own(sys.executable, __file__, folder, "--here", *budget)
        print(_row(f"{folder.name}, modelyard", ours), flush=True)
        if args.peer:
            is_large = (folder / "train.parquet").stat().st_size > LARGE_BYTES
            seconds = 600 if args.preset == "best" else 60 if is_large else 30
            script = Path(__file__).with_name("autogluon_peer.py")
            theirs = _in_process_of_its_own(args.peer, script, folder, "--preset", args.preset, "--seconds", seconds)
            print(_row(f"{folder.name}, AutoGluon {args.preset}", theirs), flush=True)
            ratios.append([ours[key] / theirs[key] for key in FIGURES])
    if ratios:
        means = np.exp(np.log(ratios).mean(axis=0))
        print(f"| ratio, geometric mean | {' | '.join(f'{mean:.3f}' for mean in means)} |")


if __name__ == "__main__":
    main()
