"""Real servers on loopback, asked as clients ask them."""

import base64
import copy
import json
import select
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
import requests
from conftest import COMMAND
from retraining import candidate, register
from samples import customers
from servers import mlflow_server, running, serving, wait_until
from shop import products

import modelyard
from modelyard.serving import workers
from modelyard.serving.instances import predictions

SAVED = Path(__file__).parent / "saved"
JOB = {"kind": "quantity", "target": "pairs", "members": ["lightgbm"], "id": "customer_id", "ignore": ["socks"]}


def instances(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))


ROWS = instances(customers(40, seed=1))


def post(address, rows, path="/predict", **more):
    return requests.post(address + path, json={"instances": rows, **more}, timeout=120)


@pytest.fixture(scope="module")
def address():
    with serving(COMMAND, "serve", SAVED / "format-2-quantity/model") as address:
        yield address


@pytest.mark.parametrize("kind", ["quantity", "automl", "linker"])
def test_answers_equal_those_of_predict_under_vertexs_and_kserves_contracts(kind):
    folder, routes = (
        SAVED / f"format-2-{kind}",
        {"AIP_PREDICT_ROUTE": "/v1/endpoints/1:predict", "AIP_HEALTH_ROUTE": "/v1/ok"},
    )
    rows = pd.read_parquet(folder / "rows.parquet")
    expected = instances(modelyard.load(folder / "model").predict(rows))
    with serving(
        COMMAND, "serve", "--name", "shoes", "--version", 7, AIP_STORAGE_URI=str(folder / "model"), **routes
    ) as address:
        for path in ("/predict", routes["AIP_PREDICT_ROUTE"], "/v1/models/shoes:predict"):
            reply = post(address, instances(rows), path).json()
            assert reply["model_version"] == "7"
            assert reply["predictions"] == [pytest.approx(row, abs=1e-6) for row in expected]
        for path in ("/health", "/v1/ok", "/v1/models/shoes"):
            assert requests.get(address + path, timeout=60).json()["ready"]
        assert post(address, [], "/v1/models/other:predict").status_code == 404


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"instances": [ROWS[0], ROWS[1] | {"age": "old"}]}, "row 2, column 'age': 'old' is not a number"),
        ({"instances": [ROWS[0], {"age": 3}]}, "row 2, column 'income': The field is missing"),
        ({"instances": [ROWS[0] | {"plan": ["a"]}]}, "row 1, column 'plan': This is not one value"),
        ({"instances": [ROWS[0], 7]}, "row 2: This is not an object"),
        ({"instances": [ROWS[0]], "parameters": 3}, "parameters"),
        ({"rows": ROWS}, "no list of instances"),
        ('{"instances": [{"age": NaN}]}', "not JSON"),
        ("[" * 100_000, "not JSON"),
    ],
    ids=range(8),
)
def test_a_bad_request_is_named(address, body, message):
    reply = requests.post(f"{address}/predict", body if isinstance(body, str) else json.dumps(body), timeout=60)
    assert reply.status_code == 400
    assert message in reply.json()["error"]
    assert reply.headers["x-model-version"]


def test_merged_requests_do_not_affect_each_other():
    model = modelyard.load(SAVED / "format-2-quantity/model")
    changes = [
        {},
        {"age": "old"},
        {"joined": "01/02/2021"},
        {"joined": "13/02/2021"},
        {"age": 2**60},
        {"member": 1},
        {"plan": 1},
    ]
    requests_made = [[row | change] for row, change in zip(ROWS, changes, strict=False)]
    orders = [workers._Order(lambda rows=rows: predictions(model, rows), None, model, rows) for rows in requests_made]
    together, alone = workers._outcomes(orders), [workers._outcomes([order])[0] for order in orders]
    assert list(map(str, together)) == list(map(str, alone))
    assert [isinstance(outcome, list) for outcome in alone] == [True, False, False, True, True, True, True]


def test_too_much_gets_413_or_503_and_the_server_recovers(address):
    assert requests.post(f"{address}/predict", (b" " * 2**20 for _ in range(11)), timeout=60).status_code == 413
    host, port = address.removeprefix("http://").split(":")
    stalled = [socket.create_connection((host, int(port))) for _ in range(8)]
    for connection in stalled:
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000\r\n\r\n" + b" " * 2**23)

    def one_is_turned_away():
        """Whichever request brings the byte too many: this one, or a stalled one that was still being read."""
        answered = select.select(stalled, [], [], 0)[0]
        return post(address, ROWS[:1]).status_code == 503 or any(b" 503 " in one.recv(100) for one in answered)

    wait_until(one_is_turned_away)
    assert requests.get(f"{address}/health", timeout=60).ok
    for connection in stalled:
        connection.close()
    wait_until(lambda: post(address, ROWS[:1]).ok)
    metrics = requests.get(f"{address}/metrics", timeout=60).text
    assert 'modelyard_requests_total{route="/predict",status="413"} 1.0' in metrics


def test_the_api_page_has_the_models_columns_and_sends_its_example(address, open_page):
    page = open_page(address)
    assert page.locator("#Instance tbody th").all_inner_texts()[:3] == ["customer_id", "age", "income"]
    page.get_by_role("button", name="Send").click()
    page.get_by_text('"p_ge_').wait_for()


def test_health_answers_during_a_slow_request_and_sigterm_lets_it_finish(capfd):
    with (
        running(COMMAND, "serve", SAVED / "format-2-quantity/model") as (address, process),
        ThreadPoolExecutor() as pool,
    ):
        assert post(address, [ROWS[0] | {"age": "a secret"}]).status_code == 400
        with socket.socket() as elsewhere:
            assert elsewhere.connect_ex(("127.0.0.2", int(address.rpartition(":")[2])))
        slow = pool.submit(post, address, ROWS * 800, parameters={"explain": True})
        wait_until(lambda: "in_flight 1.0" in requests.get(f"{address}/metrics", timeout=60).text)
        assert requests.get(f"{address}/health", timeout=60).ok
        assert not slow.done()
        process.send_signal(signal.SIGTERM)
        assert len(slow.result().json()["predictions"]) == 32_000
        assert process.wait(60) == 0
    assert "secret" not in capfd.readouterr().err


def test_promotion_rollback_a_broken_version_and_a_lost_registry_fail_no_request(tmp_path, monkeypatch):
    made = [candidate(customers(1500)[:rows], **JOB, thresholds=[1, 3]) for rows in (300, 900, 1500)]
    replies, stop = [], threading.Event()

    def load():
        with requests.Session() as session:
            while not stop.wait(0.02):
                reply = session.post(f"{address}/predict", json={"instances": ROWS[:1]}, timeout=60)
                replies.append(
                    (reply.status_code, reply.headers["x-model-version"], reply.json()["predictions"][0]["expected"])
                )

    def failures():
        return float(
            requests.get(f"{address}/metrics", timeout=60).text.split("\nmodelyard_reload_failures ")[1].split()[0]
        )

    registry = mlflow_server(f"sqlite:///{tmp_path}/server.db", tmp_path / "kept")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry.__enter__())
    try:
        register(made[0])
        with (
            serving(COMMAND, "serve", "shoes", MLFLOW_HTTP_REQUEST_MAX_RETRIES="0") as address,
            ThreadPoolExecutor() as pool,
        ):
            clients = [pool.submit(load) for _ in range(4)]
            try:
                for move, version in (
                    (lambda: None, "1"),
                    (lambda: register(made[1]), "2"),
                    (lambda: modelyard.rollback("shoes"), "1"),
                ):
                    move()
                    wait_until(lambda version=version: replies and replies[-1][1] == version)
                expected = {
                    str(n): modelyard.load(f"shoes/{n}").predict(pd.DataFrame(ROWS[:1])).expected[0] for n in (1, 2)
                }
                broken = copy.copy(made[2].shipped)
                broken.files = broken.files | {"model.json": b"{}"}
                with mock.patch.object(type(made[2]), "with_profile", return_value=broken):
                    assert register(made[2]).verdict.promoted
                wait_until(failures)
                registry.__exit__(None, None, None)
                before, count = failures(), len(replies)
                wait_until(lambda: failures() > before and len(replies) > count)
            finally:
                stop.set()
            assert [client.result() for client in clients] == [None] * 4
    finally:
        registry.__exit__(None, None, None)
    assert set(replies) == {(200, *pair) for pair in expected.items()}


def test_a_catalog_takes_bytes_and_never_a_path(catalog, tmp_path):
    catalog.save("saved")
    rows = products(3, seed=9).select("sku", "photo")
    Path("photo.png").write_bytes(rows["photo"][0])
    encoded = [{"sku": sku, "photo": base64.b64encode(photo).decode()} for sku, photo in rows.iter_rows()]
    with serving(COMMAND, "serve", "saved") as address:
        assert post(address, encoded).json()["predictions"] == [
            pytest.approx(row) for row in catalog.predict(rows).to_dicts()
        ]
        for cell in (str(tmp_path / "photo.png"), f"{address}/health", {"path": "photo.png"}, None, 3):
            for path, key in (("/predict", "photo"), ("/search", "image")):
                reply = post(address, [{key: cell}], path)
                assert (reply.status_code, "row 1" in reply.json()["error"]) == (400, True)
        queries = [{"text": "red bags"}, {"image": {"b64": encoded[0]["photo"]}, "add": "blue"}]
        expected = catalog.search(
            pl.DataFrame({"text": ["red bags", None], "image": [None, rows["photo"][0]], "add": [None, "blue"]}), 3
        )
        assert [row["id"] for row in post(address, queries, "/search", k=3).json()["results"]] == expected[
            "id"
        ].to_list()
        through_predict = post(address, queries, parameters={"k": 3.0}).json()["predictions"]
        assert [row["id"] for answer in through_predict for row in answer["results"]] == expected["id"].to_list()


def test_many_columns_and_many_classes_answer_alike_however_they_are_converted():
    numbers = np.random.default_rng(0).normal(size=(600, 12)).round(2)
    table = pl.DataFrame(numbers).with_columns(label=pl.format("c{}", (pl.first().rank("ordinal") - 1) // 24))
    model = modelyard.fit(kind="automl", data=table, target="label", time_budget=1)
    rows = table[:40].drop("label").with_columns(column_3=pl.Series([None, 7] * 20))
    expected = [pytest.approx(row, abs=1e-5) for row in model.predict(rows).to_dicts()]
    assert model.predict(rows[:2]).to_dicts() == expected[:2]
    assert predictions(model, rows.to_dicts()) == expected
    assert predictions(model, rows.cast({"column_0": pl.String}).to_dicts()) == expected
    with pytest.raises(modelyard.UserError, match="row 1, column 'column_5'"):
        predictions(model, rows.drop("column_5").to_dicts())
