"""Should this version become champion?"""

from typing import NamedTuple

import numpy as np

from modelyard.components.evaluation.comparison import compare
from modelyard.errors import UserError
from modelyard.model import Model
from modelyard.tables.handover import UNIT
from modelyard.tables.table import Table

FEWEST_SHARED_ROWS = 20
BY_HAND = "To promote it anyway, give it the `champion` alias in `modelyard ui`."


class Verdict(NamedTuple):
    promoted: bool
    reason: str


def judge(challenger: Model, champion: Model | None, champion_version: str | None, held_out: Table) -> Verdict:
    """It must clearly beat the naive guess, and beat the champion on the held-out rows that neither learned from."""
    naive = compare(challenger.loss(held_out), challenger.naive_loss(held_out), held_out[UNIT].to_numpy())
    against_naive = f"{challenger.loss_name} {naive.loss:.4g} against {naive.rival_loss:.4g} on {len(held_out):,} rows"
    if not naive.clearly_better:
        how = "clearly beat" if naive.better else "beat"
        return Verdict(False, f"It does not {how} the naive guess ({against_naive}).")
    if champion is None:
        return Verdict(True, f"It beats the naive guess ({against_naive}), and there was no champion.")

    rival = f"the champion, version {champion_version}"
    if difference := challenger.differs_from(champion):
        return Verdict(False, f"It cannot be compared with {rival}: {difference}. Train it under a new `name`.")
    try:
        fresh = held_out.take(~champion.has_learned(held_out))
        if len(fresh) < min(FEWEST_SHARED_ROWS, len(held_out)):
            cause = f"only {len(fresh)} of the {len(held_out):,} held-out rows are new to it"
            return Verdict(False, f"It cannot be compared with {rival}: {cause}. Run again with newer rows. {BY_HAND}")
        loss, champion_loss = (challenger.loss(fresh, of=model)(np.arange(len(fresh))) for model in (None, champion))
    except UserError as error:
        return Verdict(False, f"It cannot be compared with {rival}, which fails on this data. {error.cause} {BY_HAND}")
    figures = f"{challenger.loss_name} {loss:.5g} against {champion_loss:.5g} on {len(fresh):,} rows new to both"
    if loss < champion_loss:
        return Verdict(True, f"It beats the naive guess and {rival} ({figures}).")
    return Verdict(False, f"It does not beat {rival} ({figures}).")
