"""The KFP components. On a cluster each body is copied into a container of its own, so each imports what it calls."""

# ruff: noqa: UP006, UP035
# KFP knows a list of artifacts only as `typing.List`.
from typing import List, NamedTuple

from kfp.dsl import HTML, Artifact, Dataset, Input, Metrics, Model, Output


def fingerprint(job: str, overrides: str = "{}", receipt: str = "") -> NamedTuple(  # type: ignore[valid-type]
    "Fingerprint",
    [
        ("digests", str),
        ("edits", str),
        ("for_split", str),
        ("for_features", str),
        ("for_training", str),
        ("for_report", str),
        ("for_refit", str),
        ("for_index", str),
        ("index_digest", str),
        ("population", str),
        ("deploys", str),
        ("run", str),
    ],
):
    from modelyard.pipelines import status, step_names

    status.sign(receipt)
    with status.step(step_names.FINGERPRINT):
        from modelyard.pipelines.fingerprint import take_fingerprint

        return take_fingerprint(job, overrides)


def split(settings: str, digests: str, rows: Output[Dataset], edits: str = "") -> None:
    from modelyard.pipelines import training_steps

    training_steps.split(settings, digests, edits, training_steps.at(rows))


def plan_shards(kind: str, step_name: str, listed: Input[Dataset]) -> List[str]:
    from modelyard.pipelines import training_steps

    return training_steps.plan_shards(kind, step_name, training_steps.at(listed))


def embed(shard: str, listed: Input[Dataset], embedded: Output[Artifact]) -> None:
    from modelyard.pipelines import training_steps

    training_steps.embed(shard, training_steps.at(listed), training_steps.at(embedded))


def list_items(settings: str, digest: str, items: Output[Dataset]) -> None:
    from modelyard.pipelines import training_steps

    training_steps.list_items(settings, training_steps.at(items))


def build_index(
    model: Input[Model],
    refitted: Input[Model],
    items: Input[Dataset],
    embedded: Input[List[Artifact]],
    indexed: Output[Model],
) -> None:
    from modelyard.pipelines.training_steps import at, build_index

    build_index(at(model), at(refitted), at(items), [at(shard) for shard in embedded], at(indexed))


def build_features(
    settings: str, rows: Input[Dataset], features: Output[Artifact], embedded: Input[List[Artifact]] = None
) -> None:
    from modelyard.pipelines.training_steps import at, build_features

    build_features(settings, at(rows), at(features), [at(shard) for shard in embedded or []])


def pretrain(settings: str, features: Input[Artifact], pretrained: Output[Artifact]) -> None:
    from modelyard.pipelines import training_steps

    training_steps.pretrain(settings, training_steps.at(features), training_steps.at(pretrained))


def plan(settings: str, features: Input[Artifact]) -> List[str]:
    from modelyard.pipelines import training_steps

    return training_steps.plan(settings, training_steps.at(features))


def train_part(
    part: str, features: Input[Artifact], trained: Output[Artifact], pretrained: Input[Artifact] = None
) -> None:
    from modelyard.pipelines import training_steps

    training_steps.train_part(
        part,
        training_steps.at(features),
        training_steps.at(pretrained) if pretrained else None,
        training_steps.at(trained),
    )


def assemble(
    settings: str, parts: List[str], features: Input[Artifact], trained: Input[List[Artifact]], model: Output[Model]
) -> None:
    from modelyard.pipelines import training_steps

    training_steps.assemble(
        settings,
        parts,
        training_steps.at(features),
        [training_steps.at(part) for part in trained],
        training_steps.at(model),
    )


def evaluate(
    settings: str,
    parts: List[str],
    model: Input[Model],
    rows: Input[Dataset],
    features: Input[Artifact],
    trained: Input[List[Artifact]],
    evaluation: Output[Artifact],
    report: Output[HTML],
    metrics: Output[Metrics],
) -> None:
    from modelyard.pipelines.training_steps import at, evaluate

    found = evaluate(settings, parts, at(model), at(rows), at(features), [at(part) for part in trained], at(evaluation))
    at(report).write_text(found.report, encoding="utf-8")
    metrics.metadata.update(found.metrics)
    at(metrics).touch()  # The local cache forgets a task that leaves an artifact without a file.


def refit(settings: str, rows: Input[Dataset], refitted: Output[Model]) -> None:
    from pathlib import Path

    Path(refitted.path).mkdir(parents=True, exist_ok=True)
    if settings:
        from modelyard.pipelines import training_steps

        training_steps.refit(settings, training_steps.at(rows), training_steps.at(refitted))


def register(
    run: str,
    parts: List[str],
    model: Input[Model],
    shipped: Input[Model],
    rows: Input[Dataset],
    evaluation: Input[Artifact],
    shards: List[str] = [],  # noqa: B006 (KFP copies a default into the pipeline's YAML.)
    index_shards: List[str] = [],  # noqa: B006
) -> str:
    from modelyard.pipelines.closing_steps import register
    from modelyard.pipelines.training_steps import at

    return register(run, shards + parts + index_shards, at(model), at(shipped), at(rows), at(evaluation))


def score_population(run: str, population: str, scores: Output[Dataset]) -> None:
    from pathlib import Path

    Path(scores.path).mkdir(parents=True, exist_ok=True)
    if population:
        from modelyard.pipelines import closing_steps

        closing_steps.score_population(run, population, Path(scores.path))


def deploy(asked: str, run: str, result: str) -> None:
    if asked:
        from modelyard.pipelines import closing_steps

        closing_steps.deploy(run, result)


def cut_table(
    model: str,
    table: str,
    shard_rows: int,
    pieces: Output[Dataset],
    encoding: str = "",
    header_rows: int = 0,
    receipt: str = "",
) -> None:
    from pathlib import Path

    from modelyard.pipelines import batch_steps, status
    from modelyard.settings import ReadSettings

    status.sign(receipt)
    batch_steps.cut(
        model, table, int(shard_rows), ReadSettings.of_options(encoding, int(header_rows)), Path(pieces.path)
    )


def plan_predictions(pieces: Input[Dataset]) -> List[str]:
    from pathlib import Path

    from modelyard.pipelines import batch_steps

    return batch_steps.plan(Path(pieces.path))


def predict_shard(shard: str, explain: bool, pieces: Input[Dataset], answers: Output[Dataset]) -> None:
    from pathlib import Path

    from modelyard.pipelines import batch_steps

    batch_steps.predict(shard, explain, Path(pieces.path), Path(answers.path))


def join_answers(answers: Input[List[Dataset]], output: str) -> int:
    from pathlib import Path

    from modelyard.pipelines import batch_steps

    return batch_steps.join([Path(shard.path) for shard in answers], output)
