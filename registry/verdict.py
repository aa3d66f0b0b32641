"""What the gate decided, and how it is shown in the report and in a pull request."""

import re
from dataclasses import dataclass, field
from typing import Literal

from modelyard.components.evaluation.page import figure, render
from modelyard.job import Job
from modelyard.registry.changes import Changes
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

    @property
    def promoted(self) -> bool:
        return self.outcome == "promoted"

    @property
    def reason(self) -> str:
        return f"{HEADLINES[self.outcome].en}: {self.why.en}."

    @property
    def escaped(self) -> str:
        """The reason, for places that show Markdown."""
        return _literal(self.reason)

    def in_report(self, report: str, job: Job) -> str:
        content = {"verdict": self, "headline": HEADLINES[self.outcome]}
        return report.replace(PLACE_IN_REPORT, render("modelyard.registry", job.language, "verdict.html", **content), 1)

    def markdown(self, name: str, version: str, metrics: dict[str, float]) -> str:
        rows = [
            f"| `{metric}` | {value:,.0f} |" if value == round(value) else f"| `{metric}` | {figure(value)} |"
            for metric, value in metrics.items()
        ]
        heading = f"### {_literal(name)} version {version}: {self.outcome}"
        return "\n".join([heading, "", self.escaped, "", "| metric | held out |", "|---|--:|", *rows, ""])


def _literal(text: str) -> str:
    """The sentence may quote users' columns and values, which must not become links, images or mentions."""
    return re.sub(r"[\\`*_\[\]<>|~#&$]|(?<=:)/|(?<=www)\.", r"\\\g<0>", " ".join(text.split())).replace("@", "@\u200b")
