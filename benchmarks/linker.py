"""The linker beside its GRU alone and its peers, or at scale on generated listings. Prints JSON lines."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from measure import link_figures, read_job, timed

import modelyard
from modelyard.tables.table import Table


def on_set(folder: Path, peers: Path | None) -> None:
    job, test = read_job(folder), pd.read_parquet(folder / "test.parquet")
    model, fit_s = timed(lambda: modelyard.fit(folder / "job.yaml"))
    model.predict(test[:2])
    answers, seconds = timed(lambda: model.predict(test))
    linked = answers["master"].notna()
    ours = link_figures(job, test, answers["candidate_1"].to_numpy(), answers["confidence_1"].to_numpy())
    ours |= {"coverage": linked.mean(), "precision": (answers["master"] == test[job["target"]])[linked].mean()}
    print(
        json.dumps(
            {"set": folder.name, "method": "modelyard", **ours, "fit_s": fit_s, "rows_per_s": len(test) / seconds}
        )
    )
    inner = model.link(Table.of(test))
    alone = link_figures(job, test, np.array(model.masters.typed)[inner.gru_master], inner.gru_chance)
    print(json.dumps({"method": "the GRU alone", **alone}), flush=True)
    if peers:
        subprocess.run([peers, Path(__file__).with_name("linker_peers.py"), folder], check=True)


def at_scale(rows: int, masters: int) -> None:
    """The latest hundredth of the listings is kept back to time linking."""
    with tempfile.TemporaryDirectory() as scratch:
        everything, data = Path(scratch) / "all.parquet", Path(scratch) / "data.parquet"
        generate = [
            sys.executable,
            "-m",
            "modelyard.components.linker.generated_listings",
            rows + rows // 100,
            masters,
            everything,
        ]
        subprocess.run(list(map(str, generate)), check=True)
        pl.scan_parquet(everything).head(rows).sink_parquet(data)
        test = pl.scan_parquet(everything).slice(rows).collect()
        columns = {
            "id": "record_id",
            "text": ["title", "summary"],
            "categories": "station",
            "start": "start",
            "end": "end",
        }
        model, fit_s = timed(lambda: modelyard.fit(kind="linker", data=data, target="master_id", **columns))
    model.predict(test[:2])
    answers, seconds = timed(lambda: model.predict(test))
    figures = {
        "fit_s": fit_s,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "rows_per_s": len(test) / seconds,
        "coverage": answers["master"].is_not_null().mean(),
        "precision": (answers["master"] == test["master_id"]).mean(),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="each with job.yaml, train.parquet and test.parquet")
    parser.add_argument("--peers", type=Path, help="the Python of fastText's environment")
    parser.add_argument("--generated", nargs=2, type=int, metavar=("ROWS", "MASTERS"))
    args = parser.parse_args()
    for folder in args.folders:
        on_set(folder, args.peers)
    if args.generated:
        at_scale(*args.generated)
