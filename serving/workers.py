"""Run the model off the event loop, so that health checks answer however slow a request is."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from typing import Any

from modelyard.components.features.blanks import FEWEST_BLANK_ROWS
from modelyard.model import Model
from modelyard.serving.instances import Instances, predictions

MOST_MERGED = 128
LONGEST_WAIT_SECONDS = 20


class Overloaded(Exception):
    """The server cannot take this request in time."""


@dataclass
class _Order:
    work: Callable[[], Any]
    reply: "asyncio.Future[Any]"
    model: Model | None = None
    rows: Instances = field(default_factory=list)
    """With `model`, what may be merged with others' rows."""
    placed: float = field(default_factory=time.monotonic)


class Workers:
    """Small requests that wait at the same time are predicted as one table. Large ones have a thread of their own."""

    def __init__(self) -> None:
        self._small, self._large = queue.SimpleQueue[_Order](), queue.SimpleQueue[_Order]()
        for orders, most in ((self._small, MOST_MERGED), (self._large, 1)):
            threading.Thread(target=_work, args=(orders, most), daemon=True).start()

    def run(self, work: Callable[[], Any], is_small: bool = False) -> "asyncio.Future[Any]":
        order = _Order(work, asyncio.get_running_loop().create_future())
        (self._small if is_small else self._large).put(order)
        return order.reply

    def predict(self, model: Model, rows: Instances) -> "asyncio.Future[Instances]":
        # From that many rows, a request is judged as a whole, and other requests' rows must not hide its faults.
        if len(rows) >= FEWEST_BLANK_ROWS or not model.gains_from_merging:
            return self.run(partial(predictions, model, rows), is_small=len(rows) == 1)
        order = _Order(partial(predictions, model, rows), asyncio.get_running_loop().create_future(), model, rows)
        self._small.put(order)
        return order.reply


def _work(orders: "queue.SimpleQueue[_Order]", most: int) -> None:
    while True:
        _answer([orders.get(), *(orders.get() for _ in range(min(most - 1, orders.qsize())))])


def _answer(taken: list[_Order]) -> None:
    for _, same_model in groupby(taken, lambda order: id(order.model or order)):
        group = list(same_model)
        group[0].reply.get_loop().call_soon_threadsafe(_deliver, group, _outcomes(group))


def _outcomes(orders: list[_Order]) -> list[Any]:
    """Each order's result or exception. A fault is traced by halving, so that it spoils no other request."""
    first = orders[0]
    is_in_time = time.monotonic() - first.placed < LONGEST_WAIT_SECONDS
    try:
        if len(orders) == 1:
            return [first.work() if is_in_time else Overloaded()]
        if is_in_time and first.model:
            answers = iter(predictions(first.model, [row for order in orders for row in order.rows], merged=True))
            return [list(islice(answers, len(order.rows))) for order in orders]
    except BaseException as error:  # A panic in a Rust library is no Exception, and must not end this thread.
        if len(orders) == 1:
            return [error if isinstance(error, Exception) else RuntimeError(type(error).__name__)]
    return _outcomes(orders[: len(orders) // 2]) + _outcomes(orders[len(orders) // 2 :])


def _deliver(orders: list[_Order], outcomes: list[Any]) -> None:
    for order, outcome in zip(orders, outcomes, strict=True):
        if not order.reply.done():
            (order.reply.set_exception if isinstance(outcome, Exception) else order.reply.set_result)(outcome)
