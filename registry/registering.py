"""Register a run's model, put it through the gate, and record the verdict."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from modelyard.job import Job
from modelyard.model import Evaluation, Model, load_folder
from modelyard.model_format import saved_digest
from modelyard.registry import store
from modelyard.registry.gate import Champion, broken_limit, check_limits, judge
from modelyard.registry.ledger import Ledger
from modelyard.registry.names import DamagedVersion, load_version
from modelyard.registry.recording import find_version, record_run, register_version
from modelyard.registry.store import (
    AGAINST_TAG,
    CODE_TAG,
    FINGERPRINT_TAG,
    REASON_TAG,
    TRAINING_TAG,
    VERDICT_TAG,
    WEIGHTS_TAG,
)
from modelyard.registry.verdict import Verdict
from modelyard.tables.handover import load_table
from modelyard.words import Words

if TYPE_CHECKING:
    from mlflow import MlflowClient


class Candidate(NamedTuple):
    job: Job
    digests: dict[str, str]
    """Of each input and the code; under "training" of the training data and settings; under "fingerprint" of all."""
    evaluation: Evaluation
    evaluated: Path
    """The model that never saw the held-out rows."""
    shipped: Path
    """The same with its index or, after a time split, refitted on all rows."""
    rows: Path

    @property
    def tags(self) -> dict[str, str]:
        """What tells whether another version is the same model. A catalog's weights are without its index."""
        names = {FINGERPRINT_TAG: "fingerprint", TRAINING_TAG: "training", CODE_TAG: "code"}
        weights = saved_digest(self.shipped if self.job.refits else self.evaluated)
        return {tag: self.digests[name] for tag, name in names.items()} | {WEIGHTS_TAG: weights}


class Registered(NamedTuple):
    version: int
    verdict: Verdict
    run_id: str
    report: str
    summary: str


def register_and_gate(candidate: Candidate, started: float) -> Registered:
    job, digests, metrics = candidate.job, candidate.digests, candidate.evaluation.metrics
    check_limits(job, [*metrics, *candidate.evaluation.unmeasured])
    model = load_folder(candidate.evaluated)
    with store.connected() as client:
        run_id, status = record_run(client, job, digests, candidate.evaluation, started), "FAILED"
        try:
            ledger = Ledger(client, job.name)
            with store.lock(f"model-{job.name}"):  # So that equal runs on one machine make one version.
                reused = find_version(client, job.name, candidate.tags)
                version = reused or register_version(client, run_id, job, candidate.shipped, candidate.tags)
            verdict = _decide(client, ledger, candidate, model, int(version))
            report = verdict.in_report(candidate.evaluation.report, job)
            summary = verdict.markdown(job.name, version, metrics)
            client.log_text(run_id, report, "report.html")
            client.log_text(run_id, summary, "summary.md")
            outcome = {"version": version, "promoted": str(verdict.promoted).lower(), "verdict": verdict.outcome}
            for key, value in (outcome | {"reason": verdict.reason, "mlflow.note.content": verdict.escaped}).items():
                client.set_tag(run_id, key, value)
            client.update_run(run_id, name=f"{job.name} v{version}{' (rerun)' if reused else ''}")
            status = "FINISHED"
        finally:
            client.set_terminated(run_id, status)
    return Registered(int(version), verdict, run_id, report, summary)


def _decide(client: "MlflowClient", ledger: Ledger, candidate: Candidate, model: Model, version: int) -> Verdict:
    """A run that loses the race to promote is judged again, against the winner."""
    name = ledger.name
    ledger.read()
    while ledger.champion != version:
        verdict = _verdict(client, ledger, candidate, model, version)
        if verdict.promoted and candidate.job.gate.promote == "manual":
            command = f"`modelyard promote {name} {version}`"
            why = Words(f"{verdict.why.en}; {command} makes it champion", f"{verdict.why.ja}。{command} で昇格します")
            verdict = replace(verdict, outcome="awaiting approval", why=why)
        client.update_model_version(name, str(version), verdict.escaped)
        tags = {REASON_TAG: verdict.reason, VERDICT_TAG: verdict.outcome, AGAINST_TAG: ledger.champion or "none"}
        for key, value in tags.items():
            store.overwrite(client.set_model_version_tag, name, str(version), key, str(value))
        if not verdict.promoted:
            store.overwrite(client.set_registered_model_alias, name, store.CHALLENGER, str(version))
            return verdict
        if ledger.move(version, "gate", verdict.reason):
            return verdict
    why = Words(
        "it is already the champion, since the data, the training settings and the code are unchanged",
        "データ、学習の設定、コードに変更がなく、すでにチャンピオンです",
    )
    if broken := broken_limit(candidate.job, candidate.evaluation.metrics):
        why = Words(f"{why.en}, though {broken.why.en}", f"{why.ja}。ただし {broken.why.ja}")
    return Verdict("promoted", why)


def _verdict(client: "MlflowClient", ledger: Ledger, candidate: Candidate, model: Model, version: int) -> Verdict:
    job, tags, champion = candidate.job, candidate.tags, None

    def shares(other: int | None, tag: str) -> bool:
        found = store.model_version(client, job.name, other) if other else None
        return found is not None and found.tags.get(tag) == tags[tag]

    only_reindexed = (
        version not in ledger.withdrawn and shares(ledger.champion, TRAINING_TAG) and shares(ledger.champion, CODE_TAG)
    )
    for withdrawn in [] if only_reindexed else sorted(ledger.withdrawn, key=lambda other: other != version):
        # Neither an upgrade, a new index nor the same rows saved anew may bring the model back.
        if withdrawn == version or shares(withdrawn, TRAINING_TAG) or shares(withdrawn, WEIGHTS_TAG):
            command = f"`modelyard promote {job.name} {withdrawn}`"
            why = Words(
                f"this is the model of version {withdrawn}, which a person took down; only {command} brings it back",
                f"バージョン {withdrawn} として取り下げられたモデルです。戻すには {command} を実行してください",
            )
            return Verdict("refused", why)
    if refusal := broken_limit(job, candidate.evaluation.metrics):
        return refusal
    if only_reindexed:
        why = Words(
            f"it was trained just as the champion, version {ledger.champion}, was, and differs at most in its index",
            f"学習した内容はチャンピオン（バージョン {ledger.champion}）と同一で、違いは索引だけです",
        )
        return Verdict("promoted", why)
    # If the champion was deleted, the one before it is still the one to match.
    if rival := ledger.champion or ledger.predecessor():
        try:
            champion = Champion(str(rival), load_version(client, job.name, str(rival)))
        except DamagedVersion as error:
            why = Words(
                f"the champion, version {rival}, does not load ({error.cause.rstrip('.')}); "
                "roll it back, or use `promote --force`",
                f"チャンピオン（バージョン {rival}）を読み込めません。ロールバックしてください",
            )
            return Verdict("cannot tell", why)
    return judge(job, model, champion, load_table(candidate.rows, "holdout"))
