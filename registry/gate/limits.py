"""The job's own floors and ceilings on metrics."""

from collections.abc import Collection

from modelyard.errors import suggestion
from modelyard.job import Job
from modelyard.registry.gate.verdict import Verdict
from modelyard.words import Words


def check_limits(job: Job, metrics: Collection[str]) -> None:
    for name in (*job.gate.at_least, *job.gate.at_most):
        if name not in metrics:
            raise job.error("gate", f"This run has no metric {name!r}.", suggestion(name, metrics))


def broken_limit(job: Job, metrics: dict[str, float]) -> Verdict | None:
    if lacking := next((name for name in (*job.gate.at_least, *job.gate.at_most) if name not in metrics), None):
        why = Words(f"{lacking}, which the job limits, could not be measured", f"制限のある {lacking} を測定できません")
        return Verdict("refused", why)
    floor, ceiling = Words("under the floor", "下限"), Words("over the ceiling", "上限")
    under = [(name, limit, floor) for name, limit in job.gate.at_least.items() if metrics[name] < limit]
    over = [(name, limit, ceiling) for name, limit in job.gate.at_most.items() if metrics[name] > limit]
    for name, limit, side in under + over:
        value = f"{metrics[name]:.4g}"
        return Verdict(
            "refused",
            Words(
                f"{name} is {value}, {side.en} of {limit:g}",
                f"{name} が {value} で、{side.ja} {limit:g} を満たしません",
            ),
        )
    return None
