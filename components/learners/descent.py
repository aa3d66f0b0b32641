"""Train nets by gradient descent, stopping when the held-back rows' loss stops falling."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from modelyard.components.learners.deadline import Deadline
from modelyard.components.learners.net_layers import Nets

RATE, RATE_WIDTH = 0.01, 64
"""The learning rate for layers of that width. Wider ones take smaller steps."""
MEMORY_EPOCHS = 7
"""Weight decay is set so that, at that rate, a weight fades over this many epochs."""
FEWEST_STEPS_BETWEEN_CHECKS = 10
FEWEST_STEPS = 30
"""Always taken, so that a busy machine cannot leave a constant model."""


@dataclass(frozen=True)
class Schedule:
    rows: int
    epochs: int
    hidden_pace: float | None = None
    """For fine-tuning: how fast hidden layers learn, against the last. They then decay toward where they began."""

    @property
    def batch(self) -> int:
        return min(max(self.rows // 16, 16), max(384, min(self.rows // 200, 1024)), self.rows)

    @property
    def steps_per_epoch(self) -> int:
        return self.rows // self.batch


def _batches(schedule: Schedule, generator: torch.Generator) -> Iterator[Tensor]:
    for _ in range(schedule.epochs):
        order = torch.randperm(schedule.rows, generator=generator, device=generator.device)
        yield from order[: schedule.steps_per_epoch * schedule.batch].split(schedule.batch)


def descend(
    nets: Nets,
    batch_loss: Callable[[Tensor, Tensor], Tensor],
    validation_loss: Callable[[Tensor], float],
    schedule: Schedule,
    deadline: Deadline,
) -> None:
    """Leave in `nets.weights` the best running average of the weights.

    Averaging stands in for a falling learning rate, so training can stop at any step.
    """
    anchor, pace = nets.weights.clone(), torch.ones_like(nets.weights)
    for layer in nets.layers(pace)[:-1]:
        for tensor in layer:
            tensor.fill_(schedule.hidden_pace or 1)

    def placed(learned: Tensor) -> Tensor:
        return learned if schedule.hidden_pace is None else anchor + pace * learned

    weights = (anchor.clone() if schedule.hidden_pace is None else torch.zeros_like(anchor)).requires_grad_()
    average, first, second = (torch.zeros_like(weights) for _ in range(3))
    counter = torch.zeros((), device=weights.device)
    rate = RATE * min(1, RATE_WIDTH / nets.width)
    decay = 1 / (RATE * max(200, MEMORY_EPOCHS * schedule.steps_per_epoch))
    total, next_check = schedule.epochs * schedule.steps_per_epoch, FEWEST_STEPS_BETWEEN_CHECKS
    best_loss, best_step = float("inf"), 0
    for step, rows in enumerate(_batches(schedule, nets.generator), 1):
        [gradient] = torch.autograd.grad(batch_loss(placed(weights), rows), weights)
        with torch.no_grad():
            # The function rather than the class, which takes most of a second to import.
            adamw(
                [weights], [gradient], [first], [second], [], [counter],
                fused=True, amsgrad=False, maximize=False, beta1=0.9, beta2=0.98, eps=1e-8,
                lr=rate * min(1, step / 10), weight_decay=decay,
            )  # fmt: skip
            average.lerp_(weights, 1 - (1 - 1 / step) ** 6)
            last = step == total or (deadline.passed and step >= FEWEST_STEPS)
            if step < next_check and not last:
                continue
            next_check = step + max(FEWEST_STEPS_BETWEEN_CHECKS, step // 6)
            if (loss := validation_loss(placed(average))) < best_loss:
                best_loss, best_step = loss, step
                nets.weights.copy_(placed(average))
        if last or step > 1.5 * best_step + 4 * FEWEST_STEPS_BETWEEN_CHECKS:
            return
