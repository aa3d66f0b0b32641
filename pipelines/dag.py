"""The pipelines: one template for training, built once for each kind, and one for batch prediction."""

from dataclasses import replace
from typing import Any

from kfp import compiler, dsl

from modelyard.kinds import KINDS, kind_named
from modelyard.locations import written
from modelyard.pipelines import step_names, steps
from modelyard.pipelines.tasks import Runtime, runtime_of
from modelyard.settings import CloudSettings


def pipeline_named(name: str, runtime: Runtime | None = None) -> Any:
    """A kind's pipeline, or "batch-prediction". Each can also be a task of another pipeline."""
    runtime = runtime or Runtime()
    return _batch_prediction(runtime) if name == step_names.BATCH_PIPELINE else _training(name, runtime)


def _training(kind_name: str, runtime: Runtime) -> Any:
    kind, task, parallelism = kind_named(kind_name), runtime.task, runtime.parallelism

    def embedding(name: str, listed: Any) -> tuple[Any, Any]:
        shards = task(f"{name}: plan", steps.plan_shards, kind=kind.name, step_name=name, listed=listed).output
        with dsl.ParallelFor(shards, parallelism=parallelism) as shard:
            embedded = task(name, steps.embed, shard=shard, listed=listed).output
        return shards, dsl.Collected(embedded)

    def pipeline(job: str, overrides: str = "{}", receipt: str = "") -> str:
        """Train, evaluate, register and gate a model.

        Args:
            job: The path of the job file.
            overrides: A JSON object of settings that replace the file's.
            receipt: Set by `modelyard run`, which follows the run through it.
        """
        first = task(
            step_names.FINGERPRINT, steps.fingerprint, cached=False, job=job, overrides=overrides, receipt=receipt
        ).outputs
        training = first["for_training"]
        rows = task(
            step_names.SPLIT, steps.split, settings=first["for_split"], digests=first["digests"], edits=first["edits"]
        ).output
        head, shards = {}, {}
        if kind.indexes:
            shards["shards"], head["embedded"] = embedding(step_names.EMBED, rows)
        features = task(
            step_names.FEATURES, steps.build_features, settings=first["for_features"], rows=rows, **head
        ).output
        planned = task(step_names.PLAN, steps.plan, settings=training, features=features)
        parts, head_start = planned.output, {}
        if kind.pretrains:
            pretraining = task(step_names.PRETRAIN, steps.pretrain, settings=training, features=features).after(planned)
            head_start = {"pretrained": pretraining.output}
        with dsl.ParallelFor(parts, parallelism=parallelism) as part:
            trained = task(kind.training_step, steps.train_part, part=part, features=features, **head_start).output

        def members() -> dict[str, Any]:  # KFP cannot give one Collected to two tasks.
            return {"parts": parts, "features": features, "trained": dsl.Collected(trained)}

        model = task(step_names.ASSEMBLE, steps.assemble, settings=training, **members()).output
        evaluated = task(
            step_names.EVALUATE, steps.evaluate, settings=first["for_report"], model=model, rows=rows, **members()
        )
        refitted = task(step_names.REFIT, steps.refit, settings=first["for_refit"], rows=rows).after(evaluated)
        shipped = refitted.output
        if kind.indexes:
            listing = task(
                step_names.LIST_ITEMS, steps.list_items, settings=first["for_index"], digest=first["index_digest"]
            )
            # After the training photos, which are mostly the same ones and by then are cached.
            items = listing.after(refitted).output
            shards["index_shards"], embedded = embedding(step_names.EMBED_ITEMS, items)
            shipped = task(
                step_names.INDEX, steps.build_index, model=model, refitted=shipped, items=items, embedded=embedded
            ).output
        made = {"model": model, "shipped": shipped, "rows": rows, "evaluation": evaluated.outputs["evaluation"]}
        registered = task(
            step_names.REGISTER, steps.register, cached=False, run=first["run"], parts=parts, **shards, **made
        )
        scored = {"run": first["run"], "population": first["population"]}
        scoring = task(step_names.SCORE, steps.score_population, cached=False, **scored).after(registered)
        deployed = {"asked": first["deploys"], "run": first["run"], "result": registered.output}
        task(step_names.DEPLOY, steps.deploy, cached=False, **deployed).after(scoring)
        return registered.output  # type: ignore[no-any-return]

    return dsl.pipeline(pipeline, name=f"modelyard-{kind.name}")


def _batch_prediction(runtime: Runtime) -> Any:
    def pipeline(
        model: str,
        table: str,
        output: str,
        explain: bool = False,
        shard_rows: int = 500_000,
        receipt: str = "",
        encoding: str = "",
        header_rows: int = 0,
    ) -> int:
        """Predict a large table in parallel shards, keeping the order of its rows.

        Args:
            model: A model's name or folder.
            table: The table's address.
            output: The address of the file to write.
            explain: Whether to add each row's top three reasons.
            shard_rows: About how many rows each task predicts.
            encoding: The encoding of a text file, if it is not UTF-8 and cannot be detected.
            header_rows: The number of rows in the table's header, or 0 to detect it.
            receipt: Set by `modelyard predict`, which follows the run through it.
        """
        given = {"model": model, "table": table, "shard_rows": shard_rows, "receipt": receipt}
        given |= {"encoding": encoding, "header_rows": header_rows}
        pieces = runtime.task(step_names.CUT, steps.cut_table, cached=False, **given).output
        shards = runtime.task(step_names.PLAN, steps.plan_predictions, cached=False, pieces=pieces).output
        with dsl.ParallelFor(shards, parallelism=runtime.parallelism) as shard:
            answers = runtime.task(
                step_names.PREDICT, steps.predict_shard, cached=False, shard=shard, explain=explain, pieces=pieces
            ).output
        joined = runtime.task(
            step_names.JOIN, steps.join_answers, cached=False, answers=dsl.Collected(answers), output=output
        )
        return joined.output  # type: ignore[no-any-return]

    return dsl.pipeline(pipeline, name=f"modelyard-{step_names.BATCH_PIPELINE}")


def compile_pipelines(folder: str, cloud: CloudSettings, catalog_image: str | None = None) -> list[str]:
    paths = {name: f"{folder.rstrip('/')}/{name}.yaml" for name in (*KINDS, step_names.BATCH_PIPELINE)}
    usual = runtime_of(cloud)
    for name, path in paths.items():
        is_large = catalog_image and name in KINDS and KINDS[name].indexes
        runtime = replace(usual, image=catalog_image or "") if is_large else usual
        with written(path) as draft:
            compiler.Compiler().compile(pipeline_named(name, runtime), str(draft))
    return list(paths.values())
