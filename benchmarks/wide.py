"""Time each kind through each interface, on small, large and awkward inputs, beside a floor. Worst ratios come first.

usage: python benchmarks/wide.py [WORD...]   # the cases whose names hold any of the words

| what | its floor |
| Python: fit | one default LightGBM on the numeric columns; a character TF-IDF; or embedding the photos |
| pipeline: run | fit |
| Python: load | reading the files and parsing their JSON and ONNX graphs |
| Python: one row, batch | the time spent inside the ONNX graphs, sparse products or the frozen network |
| command line: predict | a process that imports the same libraries and copies the CSV file, plus the batch in Python |
| HTTP: one row, 1,000 rows | the same rows in Python, their JSON, and an empty round trip |
"""

import argparse
import base64
import contextlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

import numpy as np
import orjson
import psutil
from generated import CASES
from measure import timed

import modelyard
from modelyard.components.learners.graph_runner import Graph
from serving import BIN, server

PIPELINED = (
    "quantity, 300 rows",
    "quantity, 300,000 rows",
    "quantity, 3 million rows",
    "automl, 30,000 rows",
    "linker, 100,000 rows",
    "linker, 10,000 rows",
    "catalog, 50 photos",
)
FLOORS_OF_FIT = {
    "linker": "from sklearn.feature_extraction.text import TfidfVectorizer as T; import polars as pl;"
    "T(analyzer='char', ngram_range=(2, 3)).fit_transform(pl.read_parquet('data.parquet')['title'])",
    "catalog": "import polars as pl, modelyard; from modelyard.tables.table import Table; m = modelyard.load('saved');"
    "m.embedder.folder = 'none'; m.see(m.listed(Table.of(pl.read_parquet('data.parquet')), 'image').table)",
}
ONE_BOOSTER = (
    "import lightgbm, polars as pl; t = pl.read_parquet('data.parquet');"
    "m = lightgbm.LGBMRegressor if t['y'].dtype.is_numeric() else lightgbm.LGBMClassifier;"
    "m(verbose=-1).fit(t.select(pl.col(pl.Float32)).to_numpy(), t['y'].to_numpy())"
)
COPY = (
    "import onnxruntime, polars, pyarrow.csv, pydantic, typer; polars.read_csv('new.csv')[:, :5].write_csv('out.csv')"
)


def process(*command: object) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the process with its children."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log, psutil.Popen(list(map(str, command)), stdout=log, stderr=log) as running:
        while running.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in (running, *running.children(recursive=True))))
            with contextlib.suppress(psutil.TimeoutExpired):
                running.wait(0.1)
        log.seek(0)
        assert not running.returncode, log.read().decode()
    return time.perf_counter() - start, peak / 2**20


def python(script: str) -> tuple[float, float]:
    return process(sys.executable, "-c", script)


def typical(call: Callable[[], object], seconds: float = 0.7) -> float:
    times = [timed(call)[1]]
    while sum(times) < seconds:
        times.append(timed(call)[1])
    return float(np.median(times))


@contextlib.contextmanager
def library_time(model: object) -> Iterator[list[float]]:
    """Collects when the libraries that do the arithmetic are at work, on any thread."""
    from modelyard.components.linker import search

    spans: list[tuple[float, float]] = []
    total = [0.0]

    def clocked(function: Callable) -> Callable:
        def call(*arguments: object, **keywords: object) -> object:
            start, result = time.perf_counter(), function(*arguments, **keywords)
            spans.append((start, time.perf_counter()))
            return result

        return call

    import onnxruntime

    watched = [(onnxruntime.InferenceSession, "run"), (search, "sp_matmul_topn")]
    watched += [(model.embedder.network, "photos")] if hasattr(model, "embedder") else []
    with contextlib.ExitStack() as stack:
        for owner, name in watched:
            stack.enter_context(mock.patch.object(owner, name, clocked(getattr(owner, name))))
        yield total
    reached = 0.0
    for start, end in sorted(spans):
        total[0], reached = total[0] + max(0, end - max(start, reached)), max(reached, end)


def measure(name: str) -> Iterator[tuple[str, float, float, float | None]]:
    """What, seconds, the floor's seconds, and peak megabytes. It runs in an empty folder."""
    settings, table = CASES[name](Path.cwd())
    is_catalog = settings["kind"] == "catalog"
    table.write_parquet("data.parquet")
    (batch := table.head(48 if is_catalog else 20_000 if settings["kind"] == "linker" else 200_000)).write_csv(
        "new.csv"
    )
    Path("job.yaml").write_text(json.dumps(settings | {"name": "wide", "data": "data.parquet"}))
    os.environ["MODELYARD_HOME"] = str(Path.cwd() / "fitted")
    fit, memory = python("import modelyard; modelyard.fit('job.yaml').save('saved')")
    os.environ["MODELYARD_HOME"] = str(Path.cwd() / "empty")  # So that no photo's features are cached.
    yield "Python: fit", fit, python(FLOORS_OF_FIT.get(settings["kind"], ONE_BOOSTER))[0], memory

    def load() -> None:
        modelyard.load("saved").predict(batch[:1])

    def open_graphs() -> None:
        for path in Path("saved").iterdir():
            {".onnx": Graph, ".json": json.loads}.get(path.suffix, len)(path.read_bytes())

    load()
    model, in_python = modelyard.load("saved"), {}
    for what, rows in (("one row", batch[:1]), ("1,000 rows", batch[:1000]), ("batch", batch)):
        model.predict(batch[:1])
        if what == "batch" or (what == "1,000 rows" and is_catalog):
            with library_time(model) as inside:
                in_python[what] = timed(lambda rows=rows: model.predict(rows))[1]
        else:
            in_python[what] = typical(lambda rows=rows: model.predict(rows))
            with library_time(model) as inside:
                model.predict(rows)
        if what != "1,000 rows":
            yield f"Python: {what}", in_python[what], inside[0], None
    yield "Python: load", typical(load), typical(open_graphs) + in_python["one row"], None

    seconds, memory = process(BIN / "modelyard", "predict", "saved", "new.csv", "-o", "out.csv")
    copying = python(COPY + "; from transformers import SiglipModel" * is_catalog)[0]
    yield "command line: predict", seconds, copying + in_python["batch"], memory

    with server(BIN / "modelyard", "serve", "saved") as (address, figures):
        connection = HTTPConnection(address.removeprefix("http://"))
        for what, count in (("one row", 1), ("1,000 rows", 1000))[: 1 if is_catalog else 2]:
            rows = json.loads(batch[:count].write_json())
            for row in rows if is_catalog else []:
                row["image"] = base64.b64encode(Path(row["image"]).read_bytes()).decode()

            def ask(body: bytes = json.dumps({"instances": rows}).encode()) -> None:
                connection.request("POST", "/predict", body)
                assert (reply := connection.getresponse()).read() and reply.status == 200

            def bare(
                body: bytes = json.dumps(rows).encode(), said: object = model.predict(batch[:count]).to_dicts()
            ) -> None:
                connection.request("GET", "/health")
                connection.getresponse().read(), orjson.loads(body), orjson.dumps(said)

            if len(json.dumps(rows)) < 10**7:
                yield f"HTTP: {what}", typical(ask), in_python[what] + typical(bare), figures["megabytes"]
    if name in PIPELINED:
        seconds, memory = process(BIN / "modelyard", "run", "job.yaml")
        yield "pipeline: run", seconds, fit, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*")
    args, lines = parser.parse_args(), []
    for name in CASES:
        if not args.words or any(word in name for word in args.words):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                for what, seconds, floor, memory in measure(name):
                    cells = [
                        name,
                        what,
                        f"{seconds:.3g}",
                        f"{floor:.3g}",
                        f"{seconds / floor:.1f}",
                        f"{memory:.0f}" if memory else "",
                    ]
                    lines.append((seconds / floor, f"| {' | '.join(cells)} |"))
                    print(lines[-1][1], file=sys.stderr, flush=True)
    print("| input | what | seconds | floor | ratio | peak MB |\n|---|---|--:|--:|--:|--:|")
    print(*(line for _, line in sorted(lines, reverse=True)), sep="\n")


if __name__ == "__main__":
    main()
