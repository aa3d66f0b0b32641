"""The quantity report's page."""

from typing import TYPE_CHECKING

from modelyard.components.evaluation import charts
from modelyard.components.evaluation.curves import question_charts
from modelyard.components.evaluation.page import render
from modelyard.components.thresholds.figures import TOP, Figures
from modelyard.words import Language, Words

if TYPE_CHECKING:
    from modelyard.components.learners.leaderboard import Training


def page(figures: Figures, title: str, target: str, language: Language, training: "Training | None" = None) -> str:
    gain = charts.share_chart(
        [charts.Line(figures.best_gain, charts.GUIDE, dashed=True), charts.Line(figures.gain, charts.colour(0))],
        Words("Customers, highest prediction first", "顧客（予測の高い順）").spoken(language),
        Words("Share of the total", "合計に占める割合").spoken(language),
        mark=(TOP, figures.top_share),
    )
    by_decile = charts.stacked_chart(
        figures.by_decile,
        Words("Tenths by prediction (1 is the highest)", "予測の十分位（1 が最上位）").spoken(language),
        Words("Actual ranges", "実際の範囲の構成比").spoken(language),
    )
    return render(
        "modelyard.components.thresholds",
        language,
        title=title,
        target=target,
        figures=figures,
        top=TOP,
        training=training,
        shades=charts.shades(len(figures.names)),
        charts={"gain": gain, "by_decile": by_decile, **question_charts(figures.questions, language)},
    )
