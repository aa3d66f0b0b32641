"""Register a run's model, put it through the gate, and record the verdict."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from modelyard.registry import store
from modelyard.registry.gate.contenders import Candidate, Champion, policy_of
from modelyard.registry.gate.limits import broken_limit, check_limits
from modelyard.registry.gate.questions import judge, judge_index
from modelyard.registry.gate.verdict import Verdict, promote_command
from modelyard.registry.gate_records import load_rival, save_gate_records
from modelyard.registry.ledger import Ledger
from modelyard.registry.markdown import literal
from modelyard.registry.names import DamagedVersion
from modelyard.registry.recording import find_version, record_run, register_version, was_trained_alike
from modelyard.registry.store import CODE_TAG, FINGERPRINT_TAG, TRAINING_TAG, WEIGHTS_TAG
from modelyard.registry.version_pages import show_verdict
from modelyard.storage import digest
from modelyard.words import Words

if TYPE_CHECKING:
    from mlflow import MlflowClient


class Registered(NamedTuple):
    version: int
    verdict: Verdict
    run_id: str
    report: str
    summary: str
    warnings: list[str]


class Registration:
    """One candidate on its way into the registry."""

    def __init__(self, client: "MlflowClient", candidate: Candidate) -> None:
        self.client, self.candidate, self.name = client, candidate, candidate.job.name
        self.ledger = Ledger(client, self.name)
        self._rivals: dict[int, Champion | DamagedVersion] = {}
        weights = {name: digest(content) for name, content in policy_of(candidate.shipped).weights.items()}
        # These tell whether another version is the same model.
        self.tags = {
            FINGERPRINT_TAG: candidate.digests["fingerprint"],
            TRAINING_TAG: candidate.digests["training"],
            CODE_TAG: candidate.digests["code"],
            WEIGHTS_TAG: digest(json.dumps(weights, sort_keys=True)),
        }

    def register(self, run_id: str) -> tuple[int, bool]:
        """The candidate's version, and whether an earlier run had already made it."""
        with store.lock(f"model-{self.name}"):  # So that equal runs on one machine make one version.
            if reused := find_version(self.client, self.name, self.tags):
                return int(reused), True
            rival = self._rival()
            model = self.candidate.with_profile(rival if isinstance(rival, Champion) else None)
            save_gate_records(self.client, run_id, self.candidate)
            return int(register_version(self.client, run_id, self.candidate.job, model, self.tags)), False

    def decide(self, version: int) -> Verdict:
        """A run that loses the race to promote is judged again, against the winner."""
        ledger, job = self.ledger, self.candidate.job
        ledger.read()
        while ledger.champion != version:
            verdict = self._verdict(version)
            if verdict.promoted and job.gate.promote == "manual":
                command = promote_command(self.name, version)
                why = Words(
                    f"{verdict.why.en}; {command} makes it champion", f"{verdict.why.ja}。{command} で昇格します"
                )
                verdict = replace(verdict, outcome="awaiting approval", why=why)
            if version not in ledger.withdrawn:  # Its page keeps the reason that a person gave.
                show_verdict(self.client, self.name, version, verdict.outcome, verdict.reason, ledger.champion)
            if not verdict.promoted:
                store.overwrite(self.client.set_registered_model_alias, self.name, store.CHALLENGER, str(version))
                return verdict
            if ledger.move(version, "gate", verdict.reason):
                return verdict
        why = Words(
            "it is already the champion, since the data, the training settings and the code are unchanged",
            "データ、学習の設定、コードに変更がなく、すでにチャンピオンです",
        )
        if broken := broken_limit(job, self.candidate.evaluation.metrics):
            why = Words(f"{why.en}, though {broken.why.en}", f"{why.ja}。ただし {broken.why.ja}")
        return Verdict("promoted", why)

    def _rival(self) -> Champion | DamagedVersion | None:
        # If the champion was deleted, the one before it is still the one to match.
        version = self.ledger.champion or self.ledger.predecessor()
        if version and version not in self._rivals:
            try:
                self._rivals[version] = load_rival(self.client, self.name, version)
            except DamagedVersion as error:
                self._rivals[version] = error
        return self._rivals[version] if version else None

    def _shares(self, other: int | None, *tags: str) -> bool:
        found = store.model_version(self.client, self.name, other) if other else None
        return found is not None and all(found.tags.get(tag) == self.tags[tag] for tag in tags)

    def _verdict(self, version: int) -> Verdict:
        candidate, champion, rival = self.candidate, self.ledger.champion, self._rival()
        is_trained_alike = version not in self.ledger.withdrawn and self._shares(champion, TRAINING_TAG, CODE_TAG)
        refusal = None if is_trained_alike else self._taken_down(version)
        if refusal := refusal or broken_limit(candidate.job, candidate.evaluation.metrics):
            return refusal
        if isinstance(rival, DamagedVersion):
            # Running the champion's job again is how its files are repaired.
            return judge(candidate, None, version) if is_trained_alike else _damaged(rival)
        if rival and is_trained_alike and self._shares(champion, WEIGHTS_TAG):
            return judge_index(candidate, rival, version)
        return judge(candidate, rival, version)

    def _is_same_model(self, other: int) -> bool:
        if self._shares(other, TRAINING_TAG) or self._shares(other, WEIGHTS_TAG):
            return True
        found, candidate = store.model_version(self.client, self.name, other), self.candidate
        return bool(
            found and found.run_id and was_trained_alike(self.client, found.run_id, candidate.job, candidate.digests)
        )

    def _taken_down(self, version: int) -> Verdict | None:
        """Neither an upgrade, a new index nor the same rows saved anew may bring back a model that was taken down."""
        for withdrawn in sorted(self.ledger.withdrawn, key=lambda other: other != version):
            if withdrawn == version or self._is_same_model(withdrawn):
                command = promote_command(self.name, withdrawn)
                why = Words(
                    f"this is the model of version {withdrawn}, which a person took down; "
                    f"only {command} brings it back",
                    f"バージョン {withdrawn} として取り下げられたモデルです。戻すには {command} を実行してください",
                )
                return Verdict("refused", why)
        return None


def _damaged(error: DamagedVersion) -> Verdict:
    why = Words(
        f"the champion, {error.place}, does not load ({error.cause.rstrip('.')}); "
        "roll it back, or use `promote --force`",
        f"チャンピオン（{error.place}）を読み込めません。ロールバックしてください",
    )
    return Verdict("cannot tell", why)


def register_and_gate(candidate: Candidate, started: float) -> Registered:
    job, evaluation = candidate.job, candidate.evaluation
    check_limits(job, [*evaluation.metrics, *evaluation.unmeasured])
    with store.connected() as client:
        run_id, status = record_run(client, job, candidate.digests, evaluation, started), "FAILED"
        try:
            registration = Registration(client, candidate)
            version, is_rerun = registration.register(run_id)
            verdict = registration.decide(version)
            warnings = [Words(*warning).en for warning in (*verdict.warnings, *evaluation.warnings)]
            report = verdict.in_report(evaluation.report, job)
            summary = verdict.markdown(job.name, version, evaluation.metrics, warnings)
            client.log_text(run_id, report, "report.html")
            client.log_text(run_id, summary, "summary.md")
            outcome = {"version": version, "promoted": str(verdict.promoted).lower(), "verdict": verdict.outcome}
            for key, value in (
                outcome | {"reason": verdict.reason, "mlflow.note.content": literal(verdict.reason)}
            ).items():
                client.set_tag(run_id, key, str(value)[: store.MAX_TEXT])
            client.update_run(run_id, name=f"{job.name} v{version}{' (rerun)' if is_rerun else ''}")
            status = "FINISHED"
        finally:
            client.set_terminated(run_id, status)
    return Registered(version, verdict, run_id, report, summary, warnings)
