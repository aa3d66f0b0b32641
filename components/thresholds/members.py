"""The members that a quantity job may train."""

from modelyard.components.learners.dataset import Outline
from modelyard.components.learners.member import NetRecipe, Recipe
from modelyard.components.learners.planning import booster, net
from modelyard.words import Words


def by_default(outline: Outline) -> tuple[int, float]:
    """The effort and the seconds for a job without a budget."""
    return 1 if outline.rows < 4000 else 0, 10


def menu(outline: Outline, effort: int) -> list[Recipe]:
    score = Words("LightGBM, one score", "LightGBM（単一スコア）")
    chain = Words("LightGBM, chained thresholds", "LightGBM（しきい値の連鎖）")
    recipes: list[Recipe] = [booster("score", score, outline, effort, view="score", tuned=True)]
    if outline.pretraining_rows:
        recipes.append(fine_tuned(outline, effort))
    haste = 1 if effort else 1.5  # Fewer and larger trees, since many are walked once for each threshold.
    recipes += [
        booster("chain", chain, outline, effort, leaves=haste, pace=haste, view="chain", tuned=True),
        net("neural", Words("Neural net", "ニューラルネット"), outline, effort),
    ]
    if outline.other_labels:
        title = Words("Multi-task net", "マルチタスクネット")
        recipes.append(net("multitask", title, outline, effort, family="multitask", multitask=True, bins=6))
    if effort:
        recipes.append(
            net("smooth", Words("Neural net, coarse bins", "ニューラルネット（粗い区間）"), outline, effort, bins=4)
        )
    return recipes


def fine_tuned(outline: Outline, effort: int) -> NetRecipe:
    """Its shape is the same at every effort, since pretraining is a step of its own."""
    title = Words("Fine-tuned net", "ファインチューニングしたネット")
    return net("finetuned", title, outline, effort, family="finetuned", pretrained=True, hidden=[128, 128], bins=12)
