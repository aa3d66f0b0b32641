from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import modelyard
from modelyard import UserError
from modelyard.components.evaluation.comparison import compare
from modelyard.components.evaluation.metrics import gain_curve


def test_the_figures_on_the_page_are_right(open_report):
    table = pd.DataFrame({"actual": [0, 0, 1, 2, 2, 5, 10, 20] * 10, "predicted": [0, 1, 1, 0.5, 3, 4, 6, 9] * 10})
    page = open_report(modelyard.report(table, thresholds=[1, 2, 5]))
    assert page.inner_text("#verdict strong") == "The model beats the naive guess."
    assert page.locator("#confusion tbody th").all_inner_texts() == ["0", "1", "2–4", "5+"]
    for marked, total in (("exact", 50), ("adjacent", 20), ("far", 10)):
        assert sum(int(text.split()[0]) for text in page.locator(f"#confusion td.{marked}").all_inner_texts()) == total
    assert "the top 25% of customers hold 75% of the total" in page.inner_text("#gain-reading")
    assert [chart.bounding_box()["width"] > 200 for chart in page.locator("svg").all()] == [True] * 4
    assert page.locator("#dominance").count() == 0


def test_a_dominant_range_is_called_out_at_the_top(open_report):
    table = pd.DataFrame({"actual": [0] * 90 + [3] * 10, "predicted": 0})
    page = open_report(modelyard.report(table, thresholds=[1]))
    assert "does not beat the naive guess" in page.inner_text("#verdict")
    assert "90% of rows are “0”" in page.inner_text("#dominance")
    assert page.locator("#dominance tbody tr").last.inner_text().split() == ["1+", "10", "0%"]
    assert page.locator("#dominance").bounding_box()["y"] < page.locator(".tiles").bounding_box()["y"]


def test_chances_add_calibration_and_users_text_stays_text(open_report, cli):
    random, name = np.random.default_rng(0), "<img src=x>$a$"
    chances = random.random(500)
    table = pd.DataFrame({name: (random.random(500) < chances) * 4, "p_ge_1": chances, "p_ge_3": chances * 0.9})
    table.to_csv("answers.csv", index=False)
    cli("report", "answers.csv", "--actual", name, "--language", "ja", "-o", "ja.html")
    page = open_report("ja.html")
    assert page.inner_text("h1") == name
    assert "優れています" in page.inner_text("#verdict")
    assert page.locator("svg").count() == 5
    assert page.locator("svg text", has_text="モデルが示した確率").count() == 1


def test_predicted_ranges_set_the_thresholds():
    table = pd.DataFrame({"actual": [0, 1, 3, 7] * 5, "guess": ["0", "1", "2–4", "5+"] * 5})
    assert "Exact: 100%" in Path(modelyard.report(table, predicted="guess")).read_text("utf-8")
    with pytest.raises(UserError, match="no column 'predicted'"):
        modelyard.report(table)


def test_tied_scores_gain_nothing_from_the_order_of_rows():
    assert gain_curve(np.arange(100.0)[::-1], np.zeros(100)).area == 0.5


def test_a_lead_by_chance_is_seldom_called_clear_even_when_rows_come_in_groups():
    random, units = np.random.default_rng(0), np.repeat(np.arange(60), 10)

    def called_clear(lead):
        gaps = random.normal(size=60)[units] - lead
        return compare(lambda rows: 5 + gaps[rows].mean(), lambda rows: 5.0, units).clearly_better

    assert np.mean([called_clear(0) for _ in range(300)]) < 0.09
    assert np.mean([called_clear(0.5) for _ in range(100)]) > 0.95
