"""Generated tables with a planted signal."""

import numpy as np
import pandas as pd
import yaml


def customers(rows=600, seed=0, start=0):
    """One column of every type. `pairs` depends on `age`, `plan` and `member`; `socks` shares those causes."""
    random = np.random.default_rng(seed)
    age, plan = random.integers(18, 80, rows), random.choice(["basic", "plus", "プレミアム"], rows)
    member = random.random(rows) < 0.4
    rate = np.exp((age - 45) / 22 + 0.9 * (plan == "plus") + 0.5 * member)
    return pd.DataFrame(
        {
            "customer_id": [f"{number:06d}" for number in range(start, start + rows)],
            "age": age,
            "income": np.where(random.random(rows) < 0.1, np.nan, random.lognormal(10, 1.2, rows).round(2)),
            "plan": plan,
            "member": member,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1500, rows), unit="D"),
            "note": [" ".join(random.choice(["red", "blue", "late", "gift", "靴下", "返品", "sale"], 4)) for _ in age],
            "country": "JP",
            "socks": random.poisson(3 * rate),
            "pairs": random.poisson(1.5 * rate),
        }
    )


def write_job(folder, table=None, **settings):
    """A job file, and its table as Parquet unless `data` names another."""
    folder.mkdir(parents=True, exist_ok=True)
    if table is not None:
        table.to_parquet(folder / "data.parquet")
    job = {"name": "shoes", "kind": "quantity", "data": "data.parquet", "target": "pairs"} | settings
    (folder / "job.yaml").write_text(yaml.safe_dump(job, allow_unicode=True), encoding="utf-8")
    return folder / "job.yaml"
