"""The one DAG template, built once for each kind."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from kfp import compiler, dsl

import modelyard
from modelyard.kinds import KINDS, Kind
from modelyard.pipelines import step_names as names
from modelyard.pipelines import steps
from modelyard.storage import written_whole

DEFAULT_IMAGE = f"modelyard-train:{modelyard.__version__}"


def build_pipeline(kind: Kind, image: str = DEFAULT_IMAGE, parallelism: int = 0) -> Any:
    """The kind's pipeline. `parallelism` caps how many parts train at once; 0 leaves that to the cluster."""

    def task(name: str, function: Callable[..., Any], cached: bool = True, **inputs: Any) -> Any:
        component = dsl.component(function, base_image=image, install_kfp_package=False)
        return component(**inputs).set_display_name(name).set_caching_options(cached)

    def embedding(name: str, listed: Any) -> tuple[Any, Any]:
        shards = task(f"{name}: plan", steps.plan_shards, kind=kind.name, step_name=name, listed=listed).output
        with dsl.ParallelFor(shards, parallelism=parallelism) as shard:
            embedded = task(name, steps.embed, shard=shard, listed=listed).output
        return shards, dsl.Collected(embedded)

    def pipeline(job: str, overrides: str = "{}") -> str:
        """Train, evaluate, register and gate a model.

        Args:
            job: The path of the job file.
            overrides: A JSON object of settings that replace the file's.
        """
        first = task(names.FINGERPRINT, steps.fingerprint, cached=False, job=job, overrides=overrides).outputs
        training = first["for_training"]
        rows = task(
            names.SPLIT, steps.split, settings=first["for_split"], digests=first["digests"], edits=first["edits"]
        ).output
        head, shards = {}, {}
        if kind.indexes:
            shards["shards"], head["embedded"] = embedding(names.EMBED, rows)
        features = task(names.FEATURES, steps.build_features, settings=first["for_features"], rows=rows, **head).output
        planned = task(names.PLAN, steps.plan, settings=training, features=features)
        parts, head_start = planned.output, {}
        if kind.pretrains:
            pretraining = task(names.PRETRAIN, steps.pretrain, settings=training, features=features).after(planned)
            head_start = {"pretrained": pretraining.output}
        with dsl.ParallelFor(parts, parallelism=parallelism) as part:
            trained = task(kind.training_step, steps.train_part, part=part, features=features, **head_start).output

        def members() -> dict[str, Any]:  # KFP cannot give one Collected to two tasks.
            return {"parts": parts, "features": features, "trained": dsl.Collected(trained)}

        model = task(names.ASSEMBLE, steps.assemble, settings=training, **members()).output
        evaluated = task(
            names.EVALUATE, steps.evaluate, settings=first["for_report"], model=model, rows=rows, **members()
        )
        refitted = task(names.REFIT, steps.refit, settings=first["for_refit"], rows=rows).after(evaluated)
        shipped = refitted.output
        if kind.indexes:
            listing = task(
                names.LIST_ITEMS, steps.list_items, settings=first["for_index"], digest=first["index_digest"]
            )
            # After the training photos, which are mostly the same ones and by then are cached.
            items = listing.after(refitted).output
            shards["index_shards"], embedded = embedding(names.EMBED_ITEMS, items)
            shipped = task(
                names.INDEX, steps.build_index, model=model, refitted=shipped, items=items, embedded=embedded
            ).output
        made = {"model": model, "refitted": shipped, "rows": rows, "evaluation": evaluated.outputs["evaluation"]}
        registered = task(names.REGISTER, steps.register, cached=False, run=first["run"], parts=parts, **shards, **made)
        scored = {"run": first["run"], "population": first["population"]}
        task(names.SCORE, steps.score_population, cached=False, **scored).after(registered)
        return registered.output  # type: ignore[no-any-return]

    return dsl.pipeline(pipeline, name=f"modelyard-{kind.name}")


def compile_pipelines(folder: Path, image: str = DEFAULT_IMAGE) -> list[Path]:
    paths = [folder / f"{name}.yaml" for name in KINDS]
    for kind, path in zip(KINDS.values(), paths, strict=True):
        with written_whole(path) as draft:
            compiler.Compiler().compile(build_pipeline(kind, image), str(draft))
    return paths
