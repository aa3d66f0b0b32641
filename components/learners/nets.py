"""Neural members: plain, multi-task and fine-tuned. With no hidden layer, the same code gives the linear model."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from modelyard.components.learners.dataset import Dataset
from modelyard.components.learners.deadline import Deadline
from modelyard.components.learners.descent import Schedule, descend
from modelyard.components.learners.device import device
from modelyard.components.learners.ensemble import Head, Member
from modelyard.components.learners.member import NetRecipe, Trained
from modelyard.components.learners.net_layers import Nets, Ramps
from modelyard.components.learners.scaling import scaled, unbiased
from modelyard.tables.table import Array

VALIDATION_CHUNK = 4096
OTHER_LABELS_WEIGHT = 1.0
FINE_TUNING_PACE = 0.02
WEIGHT_COST = 2e-5
"""Microseconds a weight and row, at prediction."""
PRETRAINED = "pretrained.npz"


class Objective(NamedTuple):
    row_losses: Callable[[Tensor, Tensor], Tensor]
    """(nets, rows) losses from (nets, rows, outputs) scores and those rows' positions."""
    head: Head


def _tensor(array: Array) -> Tensor:
    return torch.as_tensor(array, dtype=torch.float32, device=device())


def _yes_no(labels: Array, mean: bool = False) -> Objective:
    """Cross-entropy for (rows, k) yes/no labels, of which NaN ones are skipped. Zero scores give the base rates."""
    known, yes = ~np.isnan(labels), np.nan_to_num(labels)
    prior = np.log((yes.sum(axis=0) + 0.5) / ((known - yes).sum(axis=0) + 0.5))
    truth, weights, shift = _tensor(yes), _tensor(known / (labels.shape[1] if mean else 1)), _tensor(prior)

    def row_losses(scores: Tensor, rows: Tensor) -> Tensor:
        scores = scores + shift
        return ((functional.softplus(scores) - scores * truth[rows]) * weights[rows]).sum(dim=2)

    return Objective(row_losses, Head(link="chain", shift=prior.tolist()))


def _objective(recipe: NetRecipe, dataset: Dataset) -> Objective:
    task, labels = dataset.task, dataset.labels
    if task.shape == "ordinal":
        return _yes_no(np.where(labels[:, None] >= np.arange(task.width), task.truth(labels), np.nan))
    if task.shape == "classes":
        prior = np.log(np.array(task.naive) + 0.1 / len(labels))
        shift, classes = _tensor(prior), torch.as_tensor(labels, device=device())

        def cross_entropy(scores: Tensor, rows: Tensor) -> Tensor:
            return -(scores + shift).log_softmax(dim=2).take_along_dim(classes[rows][None, :, None], dim=2)[..., 0]

        return Objective(cross_entropy, Head(link="softmax", shift=prior.tolist()))
    values, head = scaled(labels, recipe.on_logs)
    truth, power = _tensor(values), 1 if task.metric == "mae" else 2
    return Objective(lambda scores, rows: (scores[..., 0] - truth[rows]).abs() ** power, head)


def train(recipe: NetRecipe, dataset: Dataset, pretrained: Path | None, deadline: Deadline) -> Trained:
    width, copies = dataset.task.width, recipe.copies
    # Each validated fold has nets that never see it. If other folds remain, one more set sees every row.
    left_out = np.repeat(np.arange(min(recipe.validated + 1, dataset.outline.folds)), copies)
    sees = _tensor((dataset.folds != left_out[:, None]) | (left_out >= recipe.validated)[:, None])
    others = _yes_no(dataset.other_labels, mean=True) if recipe.multitask else None
    outputs = width + (dataset.other_labels.shape[1] if others else 0)
    generator = torch.Generator(device()).manual_seed(recipe.seed)
    if recipe.pretrained:
        assert pretrained
        nets = _from_pretrained(pretrained, [*recipe.hidden, outputs], len(left_out), generator)
    else:
        nets = Nets(Ramps.fit(dataset.matrix, recipe.bins), [*recipe.hidden, outputs], len(left_out), generator)
    matrix, objective = _tensor(dataset.matrix), _objective(recipe, dataset)
    validated = np.flatnonzero(dataset.folds < recipe.validated)
    positions = torch.as_tensor(validated, device=device())
    by_fold = [
        torch.as_tensor(np.flatnonzero(dataset.folds[validated] == fold), device=device())
        for fold in range(recipe.validated)
    ]

    def batch_loss(weights: Tensor, rows: Tensor) -> Tensor:
        scores = nets.scores(weights, matrix[rows], recipe.dropout)
        losses = objective.row_losses(scores[..., :width], rows)
        if others:
            losses = losses + OTHER_LABELS_WEIGHT * width * others.row_losses(scores[..., width:], rows)
        return (losses * sees[:, rows]).mean(dim=1).sum()

    def out_of_fold(weights: Tensor) -> Tensor:
        scores = torch.empty(len(validated), width, device=device())
        for fold, inside in enumerate(by_fold):
            own = slice(fold * copies, (fold + 1) * copies)
            for chunk in inside.split(VALIDATION_CHUNK):
                scores[chunk] = nets.scores(weights, matrix[positions[chunk]], nets=own)[..., :width].mean(dim=0)
        return scores

    def validation_loss(weights: Tensor) -> float:
        return float(objective.row_losses(out_of_fold(weights)[None], positions).mean())

    schedule = Schedule(len(matrix), recipe.epochs, FINE_TUNING_PACE if recipe.pretrained else None)
    descend(nets, batch_loss, validation_loss, schedule, deadline.share(0.9))
    scores, head = out_of_fold(nets.weights).cpu().numpy(), objective.head
    if dataset.task.metric == "rmse":
        head = unbiased(head, scores, dataset.labels[validated])
    member = Member(name=recipe.name, head=head, flattered=recipe.pretrained and dataset.outline.pretraining_saw_rows)
    return Trained(member, nets.to_onnx(width), head(scores), len(nets.weights) * WEIGHT_COST)


def pretrain(recipe: NetRecipe, dataset: Dataset, folder: Path, deadline: Deadline) -> None:
    """Learn the other labels of rows that have no part in training or testing, and keep the hidden layers."""
    matrix, objective = _tensor(dataset.pretraining_matrix), _yes_no(dataset.pretraining_labels, mean=True)
    widths = [*recipe.hidden, dataset.pretraining_labels.shape[1]]
    generator = torch.Generator(device()).manual_seed(recipe.seed)
    nets = Nets(Ramps.fit(dataset.pretraining_matrix, recipe.bins), widths, recipe.copies, generator)
    trained = len(matrix) - min(len(matrix) // 8, VALIDATION_CHUNK)
    held_back = torch.arange(trained, len(matrix), device=device())

    def loss(weights: Tensor, rows: Tensor, dropout: float = recipe.dropout) -> Tensor:
        return objective.row_losses(nets.scores(weights, matrix[rows], dropout), rows).mean()

    descend(nets, loss, lambda weights: float(loss(weights, held_back, 0)), Schedule(trained, recipe.epochs), deadline)
    layers = [tensor.cpu().numpy() for layer in nets.layers(nets.weights)[:-1] for tensor in layer]
    np.savez(folder / PRETRAINED, *nets.ramps, *layers)


def _from_pretrained(folder: Path, widths: list[int], count: int, generator: torch.Generator) -> Nets:
    arrays = list(np.load(folder / PRETRAINED).values())
    nets = Nets(Ramps(*arrays[: len(Ramps._fields)]), widths, count, generator)
    hidden = [tensor for layer in nets.layers(nets.weights)[:-1] for tensor in layer]
    for tensor, learned in zip(hidden, arrays[len(Ramps._fields) :], strict=True):
        tensor.copy_(_tensor(learned[np.arange(count) % len(learned)]))
    return nets
