"""What a few stratified rows miss of lime's distribution: rare categories, and numbers' tails.

A slice of a feature's distribution has one value in the background. Where that is too coarse, the
slice is cut into pieces, and the model says how far their mean output is from that value's.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gemfix_lime.background import Sampler, category_names, latin_hypercube
from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games.checks import Behaviour
from gemfix_plugins.games.sample import Sample
from gemfix_plugins.store import Store
from gemfix_plugins.tabular.rows import as_rows
from gemfix_plugins.tabular.table import Table

_MOST_SHARE = 0.2
_MOST_PROBES = 8
_ROWS_PER_KNOT = 2  # within the explained row, and within the slice's background row
_TAIL_CUTS = np.array([1 / 8, 1 / 2])  # as shares of an outermost slice
_LEFT_IN_TAILS = 0.3  # of a number's correction, since its pieces are means too
_LEFT_BY_PAIRING = 0.5  # of the error that rows drawn at random would have
_ROUNDING = 1e-12


class Knots(NamedTuple):
    """One player's values, whose outputs times `weights` add up to the background's offset."""

    donors: Indices
    values: Floats
    weights: Floats


def usual_rows(num_samples: int, n_players: int) -> int:
    """The model rows that a correction takes, unless a feature has very many categories."""
    return min(int(num_samples * _MOST_SHARE), 36 * n_players)


class Correction:
    """What a share of `num_samples` pays for: categories, then error bars, then numbers' tails.

    Attributes
    ----------
    rows
        The model rows that `sample` takes.
    coarse
        The categorical players that could not be paid for.
    """

    def __init__(
        self,
        sampler: Sampler,
        background: Floats,
        row: Floats,
        columns: list[int],
        num_samples: int,
    ) -> None:
        self.background, self.row = background, row
        self.is_number = ~np.isin(columns, list(category_names(sampler.explainer)))
        count, allowance = len(background), int(num_samples * _MOST_SHARE)
        donors = latin_hypercube(count, len(columns)).argsort(0).T
        wanted = list(map(partial(_knots, sampler), columns, row, donors, self.is_number))
        costs = _ROWS_PER_KNOT * np.array([len(knots.values) for knots in wanted], int)

        order = np.lexsort((costs, self.is_number))
        paid = ~self.is_number
        paid[order] &= costs[order].cumsum() <= allowance
        self.coarse = np.flatnonzero(~paid & ~self.is_number)
        per_probe = 2 * len(columns) + 1
        probes = min(_MOST_PROBES, count, (allowance - costs[paid].sum()) // per_probe)
        self.probes = probes if probes > 1 else 0
        paid |= costs.sum() + self.probes * per_probe <= allowance
        self.knots = {at: knots for at, knots in enumerate(wanted) if paid[at] and costs[at]}
        self.rows = int(costs[paid].sum() + self.probes * per_probe)

    def sample(self, found: Behaviour, store: Store | None) -> Sample:
        """The background, with what each absent player adds in error and its standard error."""
        predict = partial(_predict, Table(found.model, self.background).replace(store=store))
        offsets = np.zeros((_ROWS_PER_KNOT, len(self.row), found.prediction.size))
        if self.knots:
            players = np.repeat(list(self.knots), [len(k.values) for k in self.knots.values()])
            donors, values, weights = map(np.concatenate, zip(*self.knots.values(), strict=True))
            rows = np.stack(np.broadcast_arrays(self.row, self.background[donors]))
            rows[:, np.arange(len(players)), players] = values
            terms = weights[:, None] * predict(rows)
            np.add.at(offsets.swapaxes(0, 1), players, terms.swapaxes(0, 1))
        mean = offsets.mean(0)
        std = np.hypot(offsets.std(0), _LEFT_IN_TAILS * self.is_number[:, None] * mean)
        std = np.hypot(std, self._pairing_error(predict)) if self.probes else std
        std[std <= _ROUNDING * np.abs(found.prediction.ravel())] = 0
        count = len(self.background)
        effects = np.broadcast_to(mean, (count, *mean.shape))
        return Sample(np.arange(count), np.ones(count), np.zeros(count), effects, std)

    def _pairing_error(self, predict: Callable[[Floats], Floats]) -> Floats:
        """Where features interact, it matters which of their values share a background row.

        Swapping a cell between that row and the explained one keeps an additive model's sum.
        """
        donors = self.background[: self.probes, None]
        cell = np.eye(len(self.row), dtype=bool)
        swapped = np.stack([np.where(cell, self.row, donors), np.where(cell, donors, self.row)])
        changes = predict(swapped).sum(0) - predict(donors)
        return _LEFT_BY_PAIRING * changes.std(0, ddof=1) / np.sqrt(len(self.background))


def _predict(table: Table, rows: Floats) -> Floats:
    return table.predict(as_rows(rows.reshape(-1, rows.shape[-1]))).reshape(*rows.shape[:-1], -1)


def _knots(sampler: Sampler, column: int, own: float, donors: Indices, is_number: bool) -> Knots:
    """`donors` has the background row of each slice."""
    edges = np.linspace(0, 1, len(donors) + 1)
    cuts = np.cumsum(sampler.explainer.feature_frequencies.get(column, []))[:-1]
    if is_number:
        tails = _TAIL_CUTS * edges[1]
        cuts = np.r_[cuts[(cuts < edges[1]) | (cuts > edges[-2])], tails, 1 - tails]
    fine = np.union1d(edges, cuts)
    fine = fine[np.diff(fine, prepend=-1) > _ROUNDING]
    slices = edges.searchsorted((fine[:-1] + fine[1:]) / 2) - 1
    used, true = (sampler.slice_values(column, own, some) for some in (edges, fine))
    differs = ~np.isclose(true, used[slices], rtol=_ROUNDING, atol=0, equal_nan=True)
    slices, shares = slices[differs], np.diff(fine)[differs]
    cut = np.unique(slices)
    return Knots(
        donors[np.r_[cut, slices]],
        np.r_[used[cut], true[differs]],
        np.r_[np.bincount(slices, shares)[cut], -shares],
    )
