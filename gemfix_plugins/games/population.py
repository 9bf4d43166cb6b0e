"""A background that is too large for every row to get every coalition."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gemfix_plugins.arrays import CoarseFloats, Floats, Masks
from gemfix_plugins.games.outputs import Link
from gemfix_plugins.games.sample import Sample
from gemfix_plugins.games.sampler import draw_rows, relative_rates, standardised
from gemfix_plugins.threads import lock_for

_MOST_KEPT = 8
_FAR_NUMBER = 2.5  # among many numbers one is often far out, and the model may not read it
_TAIL, _TAIL_DISTANCE = 0.06, 4  # rare events lie in the tails, so those rows get twice the visits
_ROUNDING = 1e-5
_SCORED_OUTPUTS = 64

Kept = TypeVar("Kept")


@dataclass(frozen=True, eq=False)
class Population:
    """What is known of all the rows, before any example is explained.

    Attributes
    ----------
    weights, outputs
        Each row's share, and the model's ``(rows, outputs)`` on the rows as they are.
    covariates
        ``(rows, players, covariates)``, each with a mean of zero: what a player's effect may
        follow. The first is its own number, standardised.
    loadings
        ``(covariates, outputs)``: their weights in an additive approximation of the model.
    rows_per_evaluation
        The model rows that one evaluation of a budget pays for.
    is_sample
        Whether the rows themselves only stand for a distribution.
    """

    weights: Floats
    outputs: Floats
    covariates: CoarseFloats
    loadings: Floats
    rows_per_evaluation: int
    is_sample: bool = False
    _kept: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.weights)

    def __getstate__(self) -> dict[str, Any]:
        """What is `kept` is quicker to make than to send."""
        return vars(self) | {"_kept": {}}

    @cached_property
    def mean(self) -> Floats:
        return self.weights @ self.outputs

    @cached_property
    def design_effect(self) -> float:
        """The variance of a weighted mean over the rows, as a multiple of an unweighted one's."""
        return 1 + float(np.var(self.weights * len(self)))

    @cached_property
    def scores(self) -> Floats:
        """One number per row: the first principal component of its outputs."""
        return principal_components(self.outputs - self.mean, 1)[0][:, 0]

    @cached_property
    def distances(self) -> Floats:
        """How far out each row is, by its output or by any of its numbers."""
        numbers = self._farthest_numbers
        in_tail = _TAIL_DISTANCE * (numbers > np.quantile(numbers, 1 - _TAIL) + _ROUNDING)
        outputs = np.abs(standardised(self.scores, self.weights))
        return np.max([outputs, numbers / _FAR_NUMBER, in_tail], axis=0)

    @cached_property
    def outlier_discounts(self) -> Floats:
        """An event that needs an outlying cell can hide only among its row's many light visits."""
        is_outlier = self._farthest_numbers > _FAR_NUMBER * _TAIL_DISTANCE
        return 1 / np.where(is_outlier, relative_rates(self.distances), 1)

    @cached_property
    def _farthest_numbers(self) -> Floats:
        return np.abs(self.covariates[..., :1]).max((1, 2), initial=0)

    def kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """A design or a sample, which all examples and calls share. The oldest make room."""
        with lock_for(self):
            if key not in self._kept:
                self._kept[key] = make()
                for oldest in list(self._kept)[:-_MOST_KEPT]:
                    del self._kept[oldest]
            return self._kept[key]

    def sample(self, size: int, seed: int, link: Link, active: Masks) -> Sample:
        """So many rows, for a game whose coalitions must all see the same ones."""
        rng = np.random.default_rng(seed)
        rows, weights, unsampled = self.kept(
            (size, seed), lambda: draw_rows(self.weights, self.scores, size, rng, self.distances)
        )
        unsampled = np.maximum(unsampled, self.is_sample)
        slope, players = link.slope(self.mean), active[:, None]
        effects = self.covariates[rows] @ self.loadings * slope
        # What the effects leave of the sample's offset is shared out by their size.
        gap = link(weights @ self.outputs[rows]) - link(self.mean) - effects.sum(1).T @ weights
        sizes = players * (np.abs(effects).mean(0) + 1e-300)
        shifts = gap * (sizes / np.maximum(sizes.sum(0), 1e-300))
        # By the rule of three, an event that no drawn row shows may still hold on a few in each n.
        heights = event_height(np.ptp(self.outputs, axis=0) * np.abs(slope))
        unseen = heights * (weights**2 @ unsampled)
        effect_std = players * np.copysign(np.hypot(shifts, unseen), shifts)
        return Sample(rows, weights, unsampled, effects + shifts, effect_std)


def event_height(ranges: Floats | float) -> Floats:
    """How large an unseen event may be: the range of the outputs, or one if they are all equal."""
    return np.where(ranges == 0, 1.0, ranges)


def principal_components(centred: Floats, most: int) -> tuple[Floats, Floats]:
    """Scores ``(rows, k)`` with a mean square of one, and their loadings ``(k, outputs)``."""
    widest = np.argsort(-np.abs(centred).max(0), kind="stable")[:_SCORED_OUTPUTS]
    left, strengths, _ = np.linalg.svd(centred[:, widest], full_matrices=False)
    scores = left[:, : np.clip(np.sum(strengths > 1e-5 * strengths[0]), 1, most)]
    scores = scores * np.sqrt(len(scores)) * (strengths[0] > 0)
    # The sign is free, so the first output decides it.
    scores *= np.where(centred[:, 0] @ scores < 0, -1, 1)
    return scores, scores.T @ centred / len(scores)
