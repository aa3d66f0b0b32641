"""Save a small model of each kind in today's format, for later releases to open. Those already there are kept."""

from pathlib import Path

import pandas as pd
from samples import customers

import modelyard
from modelyard.components.linker.generated_listings import listings
from modelyard.model_format import FORMAT

JOBS = {
    "quantity": {"target": "pairs", "ignore": "socks", "members": ["lightgbm", "neural"], "time_budget": 1},
    "automl": {"target": "member", "time_budget": 0.5},
    "linker": {"target": "master_id", "precision": 0.5, "time_budget": 2},
    "catalog": {},
}

LISTINGS = listings(320, 15).to_pandas()
EMOJI = pd.read_parquet(Path(modelyard.__file__).parent / "examples/catalog/emoji.parquet")[::10]
TABLES = {"linker": (LISTINGS[:300], LISTINGS[300:]), "catalog": (EMOJI, EMOJI[:4])}

for kind, settings in JOBS.items():
    data, rows = TABLES.get(kind, (customers(200), customers(20, seed=1)))
    if not (folder := Path(__file__).parent / "saved" / f"format-{FORMAT}-{kind}").exists():
        model = modelyard.fit(kind=kind, data=data, id=data.columns[0], **settings)
        model.save(folder / "model")
        rows.to_parquet(folder / "rows.parquet")
        model.predict(rows).to_parquet(folder / "answers.parquet")
