"""Evaluate a catalog model on its held-out products."""

import base64
import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from modelyard.components.evaluation import charts
from modelyard.components.evaluation.comparison import compare
from modelyard.components.evaluation.page import render
from modelyard.components.features.rows import read_summary
from modelyard.components.multimodal import listing, scoring, tokens
from modelyard.components.multimodal.job import CatalogJob
from modelyard.components.multimodal.model import CatalogModel, Seen
from modelyard.components.multimodal.train import HELD_OUT
from modelyard.model import Evaluation
from modelyard.tables.handover import UNIT, load_table
from modelyard.tables.table import Array, Table
from modelyard.words import Words

KEYWORDS, FEWEST_MATCHES = 40, 5
SAMPLES, SHOWN_RESULTS, MAPPED, MAP_COLOURS = 6, 6, 300, 9
RESAMPLES = 1000
LIFTS = ("click_lift", "click_lift_low", "click_lift_high")


def evaluate(job: CatalogJob, model: CatalogModel, rows: Path, features: Path, parts: list[Path]) -> Evaluation:
    table, summary = load_table(rows, "holdout"), read_summary(rows)
    model.embedder.take_in([features / HELD_OUT])
    seen, everything = model.see(table), np.arange(len(table))
    places = {"": scoring.ranks(model, job, table), "untrained_": scoring.untrained_ranks(model, table)}
    comparison = compare(scoring.miss_rate(places[""]), scoring.miss_rate(places["untrained_"]), table[UNIT].to_numpy())
    metrics = {
        f"{whose}recall_at_{depth}": float(np.mean(found[~np.isnan(found)] <= depth))
        for whose, found in places.items()
        for depth in scoring.DEPTHS
    }
    captions, values = model.captioner(seen.looks, seen.chances), _true_values(model, table)
    keywords = _keywords(model, values)
    metrics |= _precision(model, table, keywords) | _caption_scores(model, values, captions)
    metrics |= {"caption_f1": 1 - scoring.caption_loss(job, table, captions)(everything), "held_out_rows": len(table)}
    metrics |= _click_lift(model, table, seen) | {"gain_over_naive": comparison.gain}

    texts = listing.descriptions(job, table)
    sampled = [row for row in np.unique(table[listing.PRODUCT].to_numpy(), return_index=True)[1] if texts[row]]
    asked = {text: keywords[text] for text in list(keywords)[: SAMPLES // 2]}
    asked |= {texts[row]: np.array(texts) == texts[row] for row in sampled[: SAMPLES - len(asked)]}
    found = zip(asked.items(), scoring.top_rows(model, table, list(asked)), strict=True)
    skipped = json.loads((rows / "skipped.json").read_bytes())
    report = render(
        "modelyard.components.multimodal",
        job.language,
        title=job.name,
        job=job,
        model=model,
        comparison=comparison,
        metrics=metrics,
        depths=scoring.DEPTHS,
        keyword_count=len(keywords),
        products=table[listing.PRODUCT].n_unique(),
        picture=lambda row: f"data:image/jpeg;base64,{base64.b64encode(table[listing.THUMBNAIL][int(row)]).decode()}",
        searches=[(text, [(row, right[row]) for row in best[:SHOWN_RESULTS]]) for (text, right), best in found],
        captions=[(row, captions[row], texts[row]) for row in sampled[-2 * SAMPLES :]],
        map=_map(model, seen, values),
        skipped=skipped,
        training={"summary": summary, "notes": [], "refits": job.refits},
    )
    broken = Words(
        f"{len(skipped):,} photos are missing or broken, and were skipped.",
        f"{len(skipped):,} 枚の写真が見つからないか壊れているため、除外しました。",
    )
    unmeasured = [name for name in LIFTS if job.clicks and name not in metrics]
    return Evaluation(metrics, report, {}, unmeasured, [broken] if skipped else [])


def _true_values(model: CatalogModel, table: Table) -> Array:
    return model.reader.attributes.numbered(listing.attribute_columns(model.job, table), len(table))


def _keywords(model: CatalogModel, values: Array) -> dict[str, Array]:
    """The commonest pairs of attribute values, or single ones, each with the photos that it should find."""
    attributes = model.reader.attributes
    size = min(2, len(attributes.names))
    matches = {
        text: np.all([(values == value).any(axis=1) for value in phrase], axis=0)
        for text, phrase in zip(attributes.phrase_texts, attributes.phrases, strict=True)
        if len(phrase) == size
    }
    return dict([(text, right) for text, right in matches.items() if right.sum() >= FEWEST_MATCHES][:KEYWORDS])


def _precision(model: CatalogModel, table: Table, keywords: dict[str, Array]) -> dict[str, float]:
    searches = {"": scoring.top_rows, "untrained_": scoring.untrained_top_rows} if keywords else {}

    def precision(found: list[Array]) -> float:
        return float(np.mean([right[rows].mean() for right, rows in zip(keywords.values(), found, strict=True)]))

    texts = list(keywords)
    return {f"{whose}precision_at_10": precision(search(model, table, texts)) for whose, search in searches.items()}


def _caption_scores(model: CatalogModel, values: Array, captions: list[str]) -> dict[str, float]:
    """How often a caption names the true value. Attributes go by number, since MLflow limits a metric's name."""
    attributes, scores = model.reader.attributes, {}
    named = [{found.value for found in attributes.mentions(tokens.pieces(caption))} for caption in captions]
    for owner, truths in enumerate(values.T):
        if model.captioner.lexicon.stated_from[owner] <= 1 and (truths >= 0).any():
            right = [truth in said for truth, said in zip(truths, named, strict=True) if truth >= 0]
            scores[f"caption_attribute_{owner + 1}"] = float(np.mean(right))
    return scores


def _click_lift(model: CatalogModel, table: Table, seen: Seen) -> dict[str, float]:
    """The real click rate of the quarter of photos predicted highest, over that of all, resampling products."""
    if model.clicks is None:
        return {}
    metrics = {"click_base_rate": model.clicks.base_rate, "click_signal": float(model.clicks.has_signal)}
    (clicks, impressions), rates = listing.click_counts(model.job, table), model.clicks(seen.looks)
    if not model.clicks.has_signal or not clicks.any():
        return metrics
    top, products = rates >= np.quantile(rates, 0.75), np.unique(table[UNIT].to_numpy(), return_inverse=True)[1]
    sums = np.column_stack(
        [np.bincount(products, part) for part in (clicks * top, impressions * top, clicks, impressions)]
    )
    draws = np.random.default_rng(0).poisson(size=(RESAMPLES, len(sums)))
    totals = np.vstack([sums.sum(axis=0), draws @ sums]).T
    lifts = totals[0] * totals[3] / np.maximum(totals[1] * totals[2], 1e-9)
    return metrics | dict(zip(LIFTS, map(float, [lifts[0], *np.quantile(lifts[1:], [0.025, 0.975])]), strict=True))


def _map(model: CatalogModel, seen: Seen, values: Array) -> dict[str, Any]:
    from sklearn.manifold import TSNE

    looks, attributes = seen.looks[:MAPPED], model.reader.attributes
    places = TSNE(perplexity=min(30, len(looks) / 4), init="random", random_state=0).fit_transform(looks)
    places = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    legend, colours, by = {}, [charts.GUIDE] * len(looks), None
    if model.clicks and model.clicks.has_signal:
        rates, shades = model.clicks(looks), charts.shades(5)[1:]
        edges = np.quantile(rates, np.linspace(0, 1, 5))
        legend = {f"{edges[n]:.1%}–{edges[n + 1]:.1%}": shade for n, shade in enumerate(shades)}
        colours, by = [shades[quarter] for quarter in np.searchsorted(edges[1:-1], rates)], "click_rate"
    elif attributes.names:
        owner = int(np.bincount(attributes.owners).argmax())  # The type, as a rule, has the most values.
        commonest = Counter(values[: len(looks), owner][values[: len(looks), owner] >= 0]).most_common(MAP_COLOURS)
        chosen = {value: charts.colour(number) for number, (value, _) in enumerate(commonest)}
        legend, by = {attributes.values[value]: colour for value, colour in chosen.items()}, attributes.names[owner]
        colours = [chosen.get(value, "#dde2e7") for value in values[: len(looks), owner]]
    return {"points": list(zip(places.tolist(), colours, strict=True)), "legend": legend, "by": by}
