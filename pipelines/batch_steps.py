"""What the steps of the batch-prediction pipeline do. Pieces are named by their position, which keeps the order."""

import json
from pathlib import Path

import numpy as np
import polars as pl

from modelyard.model import place_columns
from modelyard.pipelines import step_names
from modelyard.pipelines.status import emit, fan_out, step
from modelyard.registry import names
from modelyard.settings import ReadSettings
from modelyard.tables.handover import load_table, save_table
from modelyard.tables.reading import read_batches
from modelyard.tables.writing import write_table

MODEL, PLACES = "model", "places.json"
MOST_SHARDS = 50


def cut(model: str, table: str, shard_rows: int, stated: ReadSettings, pieces: Path) -> None:
    """The model is copied, with its edits, so that a promotion during the run cannot change half the answers."""
    with step(step_names.CUT):
        (loaded := names.load(model)).save(pieces / MODEL)
        sizes: list[int] = []
        batches = read_batches(table, loaded.read_options(stated))
        needs_row_numbers = False
        for batch in loaded.checked(map(loaded.job.prepared, batches)):
            needs_row_numbers |= loaded.needs_row_numbers(batch)
            for rows in np.array_split(np.arange(len(batch)), max(1, -(-len(batch) // shard_rows))):
                save_table(batch.take(rows), pieces, f"{len(sizes):08d}")
                sizes.append(len(rows))
        (pieces / PLACES).write_text(json.dumps(place_columns(table) if needs_row_numbers else []))
        count = min(MOST_SHARDS, len(sizes), max(1, -(-sum(sizes) // shard_rows)))
        shards = [numbers.tolist() for numbers in np.array_split(np.arange(len(sizes)), count)]
        (pieces / "shards.json").write_text(json.dumps([[numbers[0], numbers[-1] + 1] for numbers in shards]))


def plan(pieces: Path) -> list[str]:
    shards = json.loads((pieces / "shards.json").read_text())
    return fan_out(
        step_names.PREDICT, "", {f"shard {n} of {len(shards)}": json.dumps(span) for n, span in enumerate(shards, 1)}
    )


def predict(shard: str, explain: bool, pieces: Path, answers: Path) -> None:
    order = json.loads(shard)
    with step(order["step"]):
        numbers = [f"{number:08d}" for number in range(*json.loads(order["settings"]))]
        model = names.load(pieces / MODEL)
        model.relied_on = {}  # `cut` has checked the whole table, and a column may be blank in one shard.
        places = json.loads((pieces / PLACES).read_text())
        batches = model.predict_batches((load_table(pieces, name) for name in numbers), explain, places)
        answers.mkdir(parents=True, exist_ok=True)
        for name, batch in zip(numbers, batches, strict=True):
            batch.write_parquet(answers / name, compression="lz4")


def join(answers: list[Path], output: str) -> int:
    with step(step_names.JOIN):
        paths = sorted((path for folder in answers for path in folder.iterdir()), key=lambda path: path.name)
        rows = write_table((pl.read_parquet(path, glob=False) for path in paths), output)
        emit("predicted", rows=rows)
        return rows
