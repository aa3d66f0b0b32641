"""Turn the steps' records into a list of what ran and what came from the cache."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from modelyard.kinds import kind_named
from modelyard.pipelines import step_names
from modelyard.words import tell

if TYPE_CHECKING:
    from modelyard.job import Job


@dataclass(frozen=True)
class Step:
    name: str
    cached: bool
    seconds: float


class Display:
    """Shows a run's progress as plain lines."""

    def started(self, name: str) -> None:
        """Only a live display has use for this."""

    def finished(self, step: Step) -> None:
        tell(f"{step.name}: {'cached' if step.cached else f'{step.seconds:.1f} s'}")

    def note(self, text: str) -> None:
        tell(text)


class Progress:
    """A cached step leaves no record, so it is known by a later step having started."""

    def __init__(self, order: list[str], fan_outs: list[str], display: Display) -> None:
        """Each of `fan_outs` stands in `order` for its parts, which are called "fan-out: part"."""
        self.order, self.fan_outs, self.display, self.parts = order, fan_outs, display, dict[str, None]()
        self.done: dict[str, Step] = {}
        self.told: set[str] = set()
        self.running: str | None = None
        self.first: dict[str, dict[str, Any]] = {}
        """The first record of each sort."""

    @classmethod
    def of_job(cls, job: "Job", display: Display) -> "Progress":
        kind = kind_named(job.kind)
        order = [
            *(step_names.FINGERPRINT, step_names.SPLIT, step_names.EMBED, step_names.FEATURES, step_names.PLAN),
            *([step_names.PRETRAIN] if kind.pretrains else []),
            *(kind.training_step, step_names.ASSEMBLE, step_names.EVALUATE),
            *([step_names.REFIT] if job.refits else []),
            *([step_names.LIST_ITEMS, step_names.EMBED_ITEMS, step_names.INDEX] if kind.indexes else []),
            step_names.REGISTER,
        ]
        order += [step_names.SCORE] * ("population" in job.inputs()) + [step_names.DEPLOY] * bool(job.deploy)
        return cls(order, [step_names.EMBED, kind.training_step, step_names.EMBED_ITEMS], display)

    @property
    def steps(self) -> list[Step]:
        return [self.done[name] for name in self._spelled_out(self.order) if name in self.done]

    def record(self, event: dict[str, Any]) -> None:
        self.first.setdefault(event["event"], event)
        match event["event"]:
            case "planned":
                self.parts |= dict.fromkeys(event["parts"])
            case "note" if event["text"] not in self.told:
                self.told.add(event["text"])
                self.display.note(event["text"])
            case "started":
                self.running = event["step"]
                self._mark_cached_before(event["step"])
                self.display.started(event["step"])
            case "finished":
                self.running = None
                self._finish(Step(event["step"], cached=False, seconds=event["seconds"]))

    def _spelled_out(self, order: list[str]) -> list[str]:
        parts = {name: [part for part in self.parts if part.startswith(f"{name}: ")] for name in self.fan_outs}
        return [step for name in order for step in parts.get(name, [name])]

    def _mark_cached_before(self, started: str) -> None:
        # Parts may start in any order, so one says nothing of the others.
        head = started.partition(": ")[0]
        for name in self._spelled_out(self.order[: self.order.index(head)] if head in self.order else []):
            if name not in self.done:
                self._finish(Step(name, cached=True, seconds=0.0))

    def _finish(self, step: Step) -> None:
        self.done[step.name] = step
        self.display.finished(step)
