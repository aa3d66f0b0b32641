"""Save a small model of each kind in today's format, for later releases to open. Run it when FORMAT goes up."""

from pathlib import Path

from samples import customers

import modelyard
from modelyard.model_format import FORMAT

JOBS = {
    "quantity": {"target": "pairs", "ignore": "socks", "members": ["lightgbm", "neural"], "time_budget": 1},
    "automl": {"target": "member", "time_budget": 0.5},
}

for kind, settings in JOBS.items():
    folder = Path(__file__).parent / "saved" / f"format-{FORMAT}-{kind}"
    model = modelyard.fit(kind=kind, data=customers(200), id="customer_id", **settings)
    model.save(folder / "model")
    rows = customers(20, seed=1)
    rows.to_parquet(folder / "rows.parquet")
    model.predict(rows).to_parquet(folder / "answers.parquet")
