"""Should this version become champion?"""

from typing import NamedTuple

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
        return Verdict(False, f"It does not {how} {challenger.naive_name} ({against_naive}).")
    if champion is None:
        return Verdict(True, f"It beats {challenger.naive_name} ({against_naive}), and there was no champion.")

    rival = f"the champion, version {champion_version}"
    if difference := challenger.differs_from(champion):
        return Verdict(False, f"It cannot be compared with {rival}: {difference}. Train it under a new `name`.")
    try:
        fresh = held_out.take(~champion.has_learned(held_out))
        if len(fresh) < min(FEWEST_SHARED_ROWS, len(held_out)):
            cause = f"only {len(fresh)} of the {len(held_out):,} held-out rows are new to it"
            return Verdict(False, f"It cannot be compared with {rival}: {cause}. Run again with newer rows. {BY_HAND}")
        paired = compare(challenger.loss(fresh), challenger.loss(fresh, of=champion), fresh[UNIT].to_numpy())
    except UserError as error:
        return Verdict(False, f"It cannot be compared with {rival}, which fails on this data. {error.cause} {BY_HAND}")
    figures = (
        f"{challenger.loss_name} {paired.loss:.5g} against {paired.rival_loss:.5g} on {len(fresh):,} rows new to both"
    )
    if paired.better:
        return Verdict(True, f"It beats {challenger.naive_name} and {rival} ({figures}).")
    if challenger.job.refits and not paired.clearly_worse:
        # Before its refit it may know just what the champion does, so a tie goes to the one that ships newer rows.
        return Verdict(True, f"It is as good as {rival} ({figures}), and its refit knows newer rows.")
    return Verdict(False, f"It does not beat {rival} ({figures}).")
