"""The precision-recall, ROC and calibration charts of some yes/no questions, for quantity and AutoML reports."""

from typing import NamedTuple

from markupsafe import Markup

from modelyard.components.evaluation.charts import Line, colour, share_chart
from modelyard.components.evaluation.metrics import Curve, calibration_curve, precision_recall_curve, roc_curve
from modelyard.tables.table import Array
from modelyard.words import Language, Words


class Question(NamedTuple):
    name: str
    colour: str
    base_rate: float
    precision_recall: Curve
    roc: Curve
    calibration: Curve | None


def questions(names: list[str], truth: Array, scores: Array, are_chances: bool) -> list[Question]:
    """One for each column of the (rows, questions) arrays in which both answers occur."""
    return [
        Question(
            name,
            colour(number),
            float(true.mean()),
            precision_recall_curve(true, said),
            roc_curve(true, said),
            calibration_curve(true, said) if are_chances else None,
        )
        for number, (name, true, said) in enumerate(zip(names, truth.T, scores.T, strict=True))
        if 0 < true.mean() < 1
    ]


def question_charts(asked: list[Question], language: Language) -> dict[str, Markup]:
    found = Words("Share of true cases found (recall)", "該当者のうち見つけた割合（再現率）").spoken(language)
    charts = {
        "precision_recall": share_chart(
            [Line(question.precision_recall, question.colour) for question in asked],
            found,
            Words("Share of picks that are right (precision)", "選んだうち正しい割合（適合率）").spoken(language),
            diagonal=False,
        ),
        "roc": share_chart(
            [Line(question.roc, question.colour) for question in asked],
            Words("Share of other cases wrongly picked", "非該当者を誤って選んだ割合").spoken(language),
            found,
        ),
    }
    if lines := [Line(question.calibration, question.colour, dots=True) for question in asked if question.calibration]:
        charts["calibration"] = share_chart(
            lines,
            Words("Chance given by the model", "モデルが示した確率").spoken(language),
            Words("How often it came true", "実際に起きた割合").spoken(language),
        )
    return charts
