"""Train the small heads on a frozen network's features. Each loss is convex, so L-BFGS needs no tuning."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from modelyard.components.learners.deadline import Deadline
from modelyard.components.multimodal.attributes import Attributes
from modelyard.components.multimodal.ridge import whitening
from modelyard.components.multimodal.spaces import JOINT_NATS
from modelyard.tables.table import Array

TEXT_WIDTH, TYPICAL_TEXTS = 512, 1000
BLOCK = 3000
"""A text is contrasted with at most this many photos."""
MATCH_SCALE, MATCH_PENALTY = 30, 0.7
ATTRIBUTE_SCALE, ATTRIBUTE_PENALTY = 10, 20
STEPS_BETWEEN_CHECKS = 10


def _minimise(loss: Callable[[], torch.Tensor], tensors: list[torch.Tensor], steps: int, deadline: Deadline) -> None:
    optimiser = torch.optim.LBFGS(
        [tensor.requires_grad_() for tensor in tensors],
        max_iter=STEPS_BETWEEN_CHECKS,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def closure() -> torch.Tensor:
        optimiser.zero_grad()
        (value := loss()).backward()
        return value

    for _ in range(steps // STEPS_BETWEEN_CHECKS):
        optimiser.step(closure)
        if deadline.passed:
            break
    for tensor in tensors:
        tensor.requires_grad_(False)


def train_match(texts: Array, pooled: Array, looks: Array, deadline: Deadline) -> dict[str, Array]:
    """A contrastive correction to the untrained score. With little evidence, the penalty leaves that score as it is."""
    turn, mean = whitening(texts, TEXT_WIDTH, power=0.5), texts.mean(axis=0)
    queries, photos = torch.tensor((texts - mean) @ turn), torch.tensor(looks)
    blocks = np.array_split(np.arange(len(texts)), -(-len(texts) // BLOCK))
    untrained = [torch.tensor(JOINT_NATS * texts[rows] @ pooled[rows].T) for rows in blocks]
    weights, gain = torch.zeros(queries.shape[1], photos.shape[1]), torch.ones(())

    def scores(block: int) -> torch.Tensor:
        rows = blocks[block]
        return MATCH_SCALE * queries[rows] @ weights @ photos[rows].T + gain * untrained[block]

    def loss() -> torch.Tensor:
        total = MATCH_PENALTY * weights.square().sum() + (gain - 1) ** 2
        for matches in map(scores, range(len(blocks))):
            total = total + ((matches.logsumexp(0) + matches.logsumexp(1)) / 2 - matches.diagonal()).sum()
        return total / len(texts)

    _minimise(loss, [weights, gain], 30, deadline)
    return {
        "text_mean": mean,
        "gain": gain.numpy(),
        "text_map": (MATCH_SCALE * turn @ weights.numpy()).astype(np.float16),
        "typical_texts": texts[:TYPICAL_TEXTS].astype(np.float16),
        "usual_hub": scores(0)[:TYPICAL_TEXTS].logsumexp(0).median().numpy(),
    }


def train_attributes(
    attributes: Attributes, values: Array, looks: Array, pooled: Array, phrases: Array, deadline: Deadline
) -> dict[str, Array]:
    """A softmax for each attribute. Without a text side, `pooled` and `phrases` have no columns."""
    count = len(attributes.values)
    direct = JOINT_NATS * phrases[:count].T if len(phrases) else np.zeros((0, count), np.float32)
    usual = pooled.mean(axis=0) @ direct
    untrained, photos = torch.tensor(pooled @ direct - usual), ATTRIBUTE_SCALE * torch.tensor(looks)
    weights, shift = torch.zeros(looks.shape[1], count), torch.tensor(attributes.shares).log()
    gains, owners = torch.ones(len(attributes.names)), torch.tensor(attributes.owners, dtype=torch.long)
    wanted = [torch.tensor(values[:, owner] - span.start).clamp(min=-1) for owner, span in enumerate(attributes.spans)]

    def loss() -> torch.Tensor:
        scores = photos @ weights + shift + gains[owners] * untrained
        total = ATTRIBUTE_PENALTY * weights.square().sum() + (gains - 1).square().sum()
        for span, truth in zip(attributes.spans, wanted, strict=True):
            total = total + functional.cross_entropy(scores[:, span], truth, ignore_index=-1, reduction="sum")
        return total / len(looks)

    if count:
        _minimise(loss, [weights, shift, gains], 80, deadline)
    scale = gains[owners].numpy()
    return {
        "weights": ATTRIBUTE_SCALE * weights.numpy(),
        "direct": direct * scale,
        "shift": shift.numpy() - usual * scale,
        "phrases": phrases.astype(np.float16),
    }
