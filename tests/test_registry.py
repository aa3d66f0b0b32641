"""Retraining, promoting and rolling back; and races and kills, on SQLite and on a server with PostgreSQL."""

import itertools
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from mlflow import MlflowClient
from retraining import candidate, register, retrain
from samples import customers, write_job
from servers import mlflow_server
from shop import catalog_job, products

import modelyard
from modelyard import UserError
from modelyard.components.linker.generated_listings import listings
from modelyard.registry import registering, store
from modelyard.registry.ledger import Ledger

QUANTITY = {"kind": "quantity", "target": "pairs", "members": ["lightgbm"], "id": "customer_id", "ignore": ["socks"]}
AUTOML = {"kind": "automl", "target": "pairs", "id": "customer_id", "ignore": ["socks"], "time_budget": 1}
LINKER = {"kind": "linker", "target": "master_id", "id": "record_id", "text": ["title", "summary"], "time_budget": 4}
LINKER |= {"categories": ["station"], "start": "start", "end": "end", "precision": 0.9}


def months_and_a_bad_one(kind, encoder):
    """A job, three growing tables, and the table and settings of a worse model."""
    if kind == "catalog":
        table, job = products(330), catalog_job(encoder, time_budget=2)
        unrelated = table.with_columns(pl.col("colour", "type").shuffle(0))
        return job, [table[:rows] for rows in (150, 210, 270)], (unrelated, {})
    if kind == "linker":
        table = listings(5000, 120)
        return LINKER, [table[:rows] for rows in (3200, 3800, 4400)], (table, {"precision": 0.9999})
    table = customers(1800)
    job = QUANTITY if kind == "quantity" else AUTOML
    return job, [table[:rows] for rows in (900, 1200, 1500)], (table, {"ignore": ["socks", "age"]})


@pytest.mark.parametrize("kind", ["quantity", "automl", "linker", "catalog"])
def test_three_retrains_a_refusal_and_a_rollback(kind, encoder):
    job, months, (spoilt, changes) = months_and_a_bad_one(kind, encoder)
    for version, table in enumerate(months, 1):
        made = candidate(table, **job)
        done = register(made)
        assert (done.version, done.verdict.outcome) == (version, "promoted"), done.verdict.reason
    refused = retrain(spoilt, **job | changes)
    # The catalog's worse model comes from rewritten labels, which are for a person to settle.
    assert refused.verdict.outcome == ("awaiting approval" if kind == "catalog" else "refused"), refused.verdict.reason
    assert modelyard.models() == [{"name": "shoes", "kind": kind, "champion": 3, "challenger": 4, "latest": 4}]

    assert modelyard.rollback("shoes").version == 2
    assert "which a person took down" in register(made).verdict.reason
    assert modelyard.load("shoes").files == modelyard.load("shoes/2").files


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Four versions of one model, each better than the last."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("made"))
        patch.setenv("MODELYARD_HOME", "none")
        return [candidate(customers(3000)[:rows], thresholds=[1, 3], **QUANTITY) for rows in (300, 600, 1200, 3000)]


def renamed(made, name, **settings):
    return replace(made, job=made.job.replacing(name=name, **settings))


def champion(name="shoes"):
    return int(store.aliases(MlflowClient(store.tracking_uri()), name)["champion"])


def test_a_rollback_undoes_the_promotion_of_an_older_version(made):
    assert [register(one).verdict.promoted for one in made[1:]] == [True] * 3
    modelyard.promote("shoes", 2)
    assert [modelyard.rollback("shoes").version for _ in range(2)] == [3, 1]


def test_people_promote_and_roll_back_and_history_tells(made, cli, monkeypatch, open_report):
    done = [register(one) for one in made[1:]]
    Path("report.html").write_text(done[1].report, encoding="utf-8")
    page, client = open_report("report.html"), MlflowClient(store.tracking_uri())
    assert page.inner_text("#gate p") == done[1].verdict.reason == client.get_run(done[1].run_id).data.tags["reason"]
    assert page.locator("#changes tbody tr").count() == 10
    assert done[1].summary.startswith("### shoes version 2: promoted\n\nPromoted: it ")

    monkeypatch.setenv("MODELYARD_USER", "release-bot")
    assert json.loads(cli("rollback", "shoes", "--reason", "Bad [red]export", "--json").stdout)["version"] == 2
    assert modelyard.rollback("shoes").version == 1
    with pytest.raises(UserError, match="no earlier champion"):
        modelyard.rollback("shoes")
    upgraded = replace(made[3], digests=made[3].digests | {"fingerprint": "other", "code": "newer"})
    assert not register(made[2]).verdict.promoted
    assert not register(upgraded).verdict.promoted
    assert "The gate did not pass it" in cli("promote", "shoes", 4, status=2).stderr
    assert not register(replace(made[3], digests=upgraded.digests | {"training": "saved anew"})).verdict.promoted
    assert modelyard.promote("shoes", 3).action == "promote"
    assert modelyard.promote("shoes", 4, force=True).action == "force"

    client.set_registered_model_alias("shoes", "champion", "2")
    assert not register(upgraded).verdict.promoted
    assert champion() == 2
    moves = [(entry["action"], entry["previous"], entry["version"]) for entry in modelyard.history("shoes")][2:]
    assert moves == [
        ("gate", 2, 3),
        ("rollback", 3, 2),
        ("rollback", 2, 1),
        ("promote", 1, 3),
        ("force", 3, 4),
        ("by hand", 4, 2),
    ]
    line = cli("history", "shoes").stdout.splitlines()[4]
    assert "release-bot" in line
    assert "Bad [red]export" in line


def test_a_manual_gate_waits_for_a_person_whose_approval_goes_stale(made):
    manual = made[0].job.gate.model_copy(update={"promote": "manual"})
    first, second = (register(renamed(one, "shoes", gate=manual)) for one in made[:2])
    assert (first.verdict.outcome, second.verdict.outcome) == ("awaiting approval",) * 2
    assert modelyard.history("shoes") == []
    assert modelyard.promote("shoes", 2).version == champion() == 2
    with pytest.raises(UserError, match="it is now version 2"):
        modelyard.promote("shoes", 1)


def test_the_gate_promotes_only_the_weights_that_it_judged_and_outlasts_a_deleted_champion(made):
    for one in made[2:]:
        register(one)
    assert not register(made[0]).verdict.promoted
    assert register(replace(made[3], digests=made[0].digests)).version == champion() == 4
    MlflowClient(store.tracking_uri()).delete_model_version("shoes", "4")
    assert "worse than the champion, version 2" in register(made[0]).verdict.reason


def test_a_fresh_ci_runner_gets_no_registry_of_its_own(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("MODELYARD_HOME")
    monkeypatch.setenv("CI", "true")
    assert "MLFLOW_TRACKING_URI" in cli("run", write_job(tmp_path, customers()), status=2).stderr
    assert not Path(".modelyard").exists()


@pytest.fixture(scope="module")
def postgres_server(tmp_path_factory):
    if "PGPORT" not in os.environ and not os.environ.get("CI"):
        pytest.skip("Install PostgreSQL, and run the tests under pg_virtualenv.")
    import psycopg2

    connection = psycopg2.connect(host="127.0.0.1")
    connection.autocommit, database = True, f"mlflow_{os.getpid()}"
    connection.cursor().execute(f"create database {database}")
    connection.close()
    with mlflow_server(f"postgresql+psycopg2://127.0.0.1/{database}", tmp_path_factory.mktemp("kept")) as address:
        yield address


@pytest.fixture(params=["sqlite", "postgres"])
def name(request, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", request.getfixturevalue("postgres_server"))
    return request.node.originalname[:60]


def test_of_runs_that_race_one_wins_and_the_rest_are_judged_again(made, name, monkeypatch):
    together, judge, rivals = threading.Barrier(3), registering.judge, []

    def judge_together(candidate, rival, version):
        rivals.append(rival and rival.version)
        if rival is None:
            together.wait(60)
        return judge(candidate, rival, version)

    monkeypatch.setattr(registering, "judge", judge_together)
    with ThreadPoolExecutor(3) as pool, monkeypatch.context() as patch:
        patch.setattr(os, "environ", os.environ.copy())
        done = list(pool.map(lambda one: registering.register_and_gate(renamed(one, name), 0), made[1:]))
    moves = modelyard.history(name)
    assert rivals.count(None) == 3
    assert len(rivals) >= 5
    assert sum("there was no champion" in one.verdict.reason for one in done) == 1
    assert [move["previous"] for move in moves] == [None, *(move["version"] for move in moves[:-1])]
    assert {move["action"] for move in moves} == {"gate"}
    assert champion(name) == moves[-1]["version"]


class Killed(BaseException):
    pass


def test_a_kill_before_any_write_leaves_one_champion_and_blocks_nothing(made, name, monkeypatch):
    writes = [
        method for method in dir(MlflowClient) if method.startswith(("create_", "set_", "log_", "update_", "delete_"))
    ]
    register(renamed(made[3], name))
    for fatal in itertools.count():
        before, calls = champion(name), itertools.count()
        one = replace(
            renamed(made[3], name), digests=made[3].digests | dict.fromkeys(["fingerprint", "training"], f"x{fatal}")
        )

        def dying(method, calls=calls, fatal=fatal):
            def call(*arguments, **keywords):
                if next(calls) >= fatal:  # A dead process does not clean up either.
                    raise Killed
                return method(*arguments, **keywords)

            return call

        try:
            with monkeypatch.context() as patch:
                for method in set(writes) - {"set_tag", "log_text", "log_dict", "log_table", "log_artifact"}:
                    patch.setattr(MlflowClient, method, dying(getattr(MlflowClient, method)))
                register(one)
            break
        except Killed:
            assert modelyard.load(name).job.thresholds == ["1", "3"]
        assert register(one).version == champion(name) > before
    assert fatal > 10
    assert {entry.action for entry in Ledger(MlflowClient(store.tracking_uri()), name).entries} == {"gate"}
