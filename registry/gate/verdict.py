"""What the gate decided, and how it is shown in the report and in a pull request."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from modelyard.components.evaluation.page import figure, render
from modelyard.job import Job
from modelyard.registry.gate.changes import Changes
from modelyard.registry.markdown import literal
from modelyard.words import Words

Outcome = Literal["promoted", "refused", "cannot tell", "awaiting approval"]
HEADLINES: dict[Outcome, Words] = {
    "promoted": Words("Promoted", "昇格しました"),
    "refused": Words("Not promoted", "昇格しませんでした"),
    "cannot tell": Words("Cannot tell", "判定できません"),
    "awaiting approval": Words("Awaiting approval", "承認待ちです"),
}
PLACE_IN_REPORT = "<!-- the gate's verdict -->"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    why: Words
    """Clauses that follow the headline in one sentence."""
    changes: Changes = field(default_factory=Changes)
    warnings: Sequence[Words] = ()
    """Sentences about how the data has changed."""

    @property
    def promoted(self) -> bool:
        return self.outcome == "promoted"

    @property
    def reason(self) -> str:
        return f"{HEADLINES[self.outcome].en}: {self.why.en}."

    def in_report(self, report: str, job: Job) -> str:
        content = {"verdict": self, "headline": HEADLINES[self.outcome]}
        return report.replace(
            PLACE_IN_REPORT, render("modelyard.registry.gate", job.language, "verdict.html", **content), 1
        )

    def markdown(self, name: str, version: int, metrics: dict[str, float], warnings: Sequence[str]) -> str:
        rows = [
            f"| `{metric}` | {value:,.0f} |" if value == round(value) else f"| `{metric}` | {figure(value)} |"
            for metric, value in metrics.items()
        ]
        heading = f"### {literal(name)} version {version}: {self.outcome}"
        warned = ["**Warnings**", "", *(f"- {literal(warning)}" for warning in warnings), ""] if warnings else []
        return "\n".join(
            [heading, "", literal(self.reason), "", *warned, "| metric | held out |", "|---|--:|", *rows, ""]
        )


def promote_command(name: str, version: int, force: bool = False) -> str:
    return f"`modelyard promote {name} {version}{' --force' * force}`"
