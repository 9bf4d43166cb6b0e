"""Find whose a large residual is, by permutation sampling on the model minus its surrogate.

Shapley values are linear, so the model's are the surrogate's plus those of this difference. The
surrogate thus serves as a control variate, and few orderings are needed.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.gbex.model.fitted import Fitted
from gemfix_plugins.gbex.model.link import on_scale
from gemfix_plugins.runs import Run
from gemfix_plugins.tabular.rows import Picks, Rows
from gemfix_plugins.tabular.table import Table

# These trade model calls against the accuracy of rows that the surrogate fits badly.
LARGE_SHARE = 1 / 3  # of a row's total attribution,
LARGE_IN_RMSES = 2, 4  # but within these multiples of the surrogate's usual error
NEGLIGIBLE_SHARE = 0.03
TARGET_IN_RMSES = 0.3  # sampling stops at this standard error,
TARGET_SHARE = 0.02  # or at this share of the residual
MIN_ORDERINGS, MAX_ORDERINGS = 8, 1024
ORDERINGS_AT_LIMIT = 8  # the most, times the square of how far a residual is past the limit
MAX_MODEL_ROWS = 4096  # per explained row, unless `MIN_ORDERINGS` take more
DRAWS_PER_UNSEEN_CELL = 2

_CELLS_AT_ONCE = 2**22
_FEWEST_ROWS_PER_CHUNK = 16


def large_residual(totals: Floats, rmse: Floats) -> Floats:
    """The size past which a residual is large, from the sum of the row's absolute values."""
    limits = np.clip(LARGE_SHARE * totals, *(times * rmse for times in LARGE_IN_RMSES))
    return np.maximum(limits, NEGLIGIBLE_SHARE * totals)


def fit_scale(outputs: Floats, fitted: Fitted, table: Table) -> Floats:
    """A model's outputs as ``(n, outputs)``, on the scale that the surrogate was fitted on."""
    outputs = outputs.reshape(len(outputs), -1)
    return table.link(outputs) if fitted.margin is None else on_scale(outputs, fitted.margin)


class Suspects(NamedTuple):
    """Rows to look into: errors and total attributions by output, and unseen cells by player."""

    rows: Rows
    errors: Floats
    totals: Floats
    unseen: Masks

    def take(self, chosen: range | Indices) -> Self:
        at = np.asarray(chosen)
        return type(self)(self.rows.take(at), self.errors[at], self.totals[at], self.unseen[at])


@dataclass(frozen=True, eq=False)
class ResidualSampler:
    """Every row meets the same orderings and background rows, so its batch changes nothing."""

    fitted: Fitted
    table: Table
    seed: int

    def attribute(self, suspects: Suspects, run: Run) -> tuple[Floats, Indices]:
        """The residuals' Shapley values, ``(rows, players, outputs)``, and each row's cost."""
        count = len(suspects.rows)
        per_row = max(
            DRAWS_PER_UNSEEN_CELL * suspects.unseen.sum(1).max(), suspects.errors.shape[1]
        )
        size = max(int(_CELLS_AT_ONCE // (per_row * suspects.rows.n_columns)), 1)
        if run.is_parallel or run.checkpoint:
            size = run.chunk_size(count, _FEWEST_ROWS_PER_CHUNK, size)

        def sections(chunk: range) -> list[str]:
            return [self.table.section(suspects.take(chunk).rows, self.table.background)]

        chunks = run.in_chunks(
            "Residuals", self._sample, count=count, size=size, take=suspects.take, sections=sections
        )
        values, spent = zip(*chunks, strict=True)
        return np.concatenate(values), np.concatenate(spent)

    def _sample(self, suspects: Suspects) -> tuple[Floats, Indices]:
        """Double the orderings until each output's standard error is small."""
        rng, (n_rows, n_players) = np.random.default_rng(self.seed), suspects.unseen.shape
        cost = 2 * n_players - 1
        most = int(np.clip(MAX_MODEL_ROWS // cost, MIN_ORDERINGS, MAX_ORDERINGS))
        draws = np.resize(rng.permutation(len(self.table.background)), most)
        ranks = rng.random((most, n_players)).argsort(1)
        sizes = self._largest_errors(suspects, draws[:DRAWS_PER_UNSEEN_CELL])
        spent = DRAWS_PER_UNSEEN_CELL * suspects.unseen.sum(1)
        targets = np.maximum(TARGET_IN_RMSES * self.fitted.rmse, TARGET_SHARE * sizes)
        targets = np.maximum(targets, NEGLIGIBLE_SHARE * suspects.totals)
        limits = large_residual(suspects.totals, self.fitted.rmse)
        is_open, done = sizes > limits, 0
        values, sums, squares = np.zeros((3, n_rows, n_players, sizes.shape[1]))
        while done < most and len(rows := np.flatnonzero(is_open.any(1))):
            new = slice(done, done := min(max(2 * done, MIN_ORDERINGS), most))
            cells = (done - new.start) * cost * max(suspects.rows.n_columns, sizes.shape[1])
            step = max(_CELLS_AT_ONCE // cells, 1)
            for some in np.split(rows, range(step, len(rows), step)):
                gains = self._marginal_gains(suspects, some, ranks[new], draws[new])
                sums[some] += gains.sum(1)
                squares[some] += (gains**2).sum(1)
            spent[rows] += (done - new.start) * cost
            values = np.where(is_open[:, None], sums / done, values)
            # The second term allows for a kind of background row that has not come up yet.
            variance = (squares / done - values**2).sum(1) / (done - 1) + (sizes / done) ** 2
            is_open &= variance > targets**2
            is_open &= done * limits**2 < ORDERINGS_AT_LIMIT * sizes**2
        return values, spent

    def _largest_errors(self, suspects: Suspects, draws: Indices) -> Floats:
        """On each row, and with each unseen cell alone, since two cells' errors may cancel."""
        sizes, (rows, players) = np.abs(suspects.errors), np.nonzero(suspects.unseen)
        if len(rows):
            picks = Picks(
                players.repeat(len(draws)), np.tile(draws, len(rows)), rows.repeat(len(draws))
            )
            alone = self._errors(suspects.rows, np.eye(suspects.unseen.shape[1], dtype=bool), picks)
            np.maximum.at(sizes, picks.explained, np.abs(alone))
        return sizes

    def _marginal_gains(
        self, suspects: Suspects, some: Indices, ranks: Indices, draws: Indices
    ) -> Floats:
        """``(rows, orderings, players, outputs)``, each the mean of an ordering and its reverse."""
        n_rows, (count, n_players) = len(some), ranks.shape
        prefixes = ranks[:, None] < np.arange(n_players)[:, None]
        coalitions = np.hstack([prefixes, ~prefixes[:, 1:]]).reshape(-1, n_players)
        rows, masks = np.divmod(np.arange(n_rows * len(coalitions)), len(coalitions))
        picks = Picks(masks, draws[masks // (2 * n_players - 1)], some[rows])
        errors = self._errors(suspects.rows, coalitions, picks)
        forward, backward = np.split(
            errors.reshape(n_rows, count, -1, errors.shape[1]), [n_players], 2
        )
        empty = forward[:, :, :1]
        full = np.broadcast_to(suspects.errors[some, None, None], empty.shape)
        gains = np.diff(forward, axis=2, append=full) - np.diff(backward, 1, 2, full, empty)
        return np.take_along_axis(gains, ranks[None, :, :, None], 2) / 2

    def _errors(self, rows: Rows, coalitions: Masks, picks: Picks) -> Floats:
        """The model minus the surrogate on mixed rows, ``(picks, outputs)``."""
        table, schema = self.table, self.fitted.schema
        outputs = table.predict_mixed(table.background, rows, coalitions, picks)
        used, draws = np.unique(picks.background, return_inverse=True)
        mixed, examples = np.unique(picks.explained, return_inverse=True)
        sources = rows.take(mixed), table.background.take(used)
        present, absent = (schema.locate(schema.read(source)) for source in sources)
        keep = picks.of(coalitions)[:, table.players].T
        positions = np.where(keep, present[:, examples], absent[:, draws])
        return fit_scale(outputs, self.fitted, table) - self.fitted.scores(positions)
