"""The single-index model: a link function of one weighted sum, as in a classifier."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix.gp import tuning
from gemfix_plugins.gemfix.gp.algebra import solve_positive
from gemfix_plugins.gemfix.gp.observed import Observed, Points
from gemfix_plugins.results.closed_form import wave_products

FREQUENCIES = np.pi / tuning.HALF_PERIOD * np.arange(0.5, tuning.N_FREQUENCIES)
SPECTRUM = (1 + (FREQUENCIES / tuning.SPECTRUM_CORNER) ** 2) ** -tuning.SPECTRUM_DECAY
SPECTRUM /= SPECTRUM.sum()


def shrunken_slopes(observed: Observed) -> Floats:
    """Iteratively reweighted ridge regression, which works with few rows per player."""
    signs, targets = observed.points.signs, observed.targets
    if not observed.paired:
        signs, targets = signs - signs.mean(0), targets - targets.mean()
    gram, moments = signs.T @ signs, signs.T @ targets
    shares = np.full(len(gram), 1 / len(gram))  # of the variance
    noise, spare = tuning.PILOT_NOISE, len(signs) - len(gram)
    total = np.mean(targets**2) or 1
    for _ in range(tuning.PILOT_PASSES):
        slopes = solve_positive(gram + np.diag(noise / shares), moments)
        shares = (slopes**2 + tuning.PILOT_FLOOR * np.mean(slopes**2)) / total + 1e-12
        if spare > 1:
            left = np.sum((targets - signs @ slopes) ** 2) / spare / total
            noise = np.clip(left, tuning.LEAST_NOISE, tuning.PILOT_NOISE)
    return slopes


def waves(scores: Floats) -> Floats:
    """The cosine and then the sine of each frequency."""
    turns = np.empty((len(FREQUENCIES), len(scores)), complex)
    turns[0] = np.exp(1j * FREQUENCIES[0] * scores)
    turns[1:] = turns[0] ** 2
    turns = turns.cumprod(0)
    return np.vstack([turns.real, turns.imag]).T


@dataclass(frozen=True, eq=False)
class SingleIndex:
    """A curve over the score ``signs @ direction``; `curve` weighs the `waves`."""

    direction: Floats
    curve: Floats
    _known: dict[Points, Floats] = field(default_factory=dict)

    def waves(self, points: Points) -> Floats:
        if points not in self._known:
            self._known[points] = waves(points.signs @ self.direction)
        return self._known[points]

    @cached_property
    def steepness(self) -> Floats:
        """The curve's derivative, as weights on the waves."""
        cosines, sines = self.curve.reshape(2, -1) * FREQUENCIES
        return np.concatenate([sines, -cosines])

    @cached_property
    def shapley(self) -> tuple[Floats, Floats]:
        """The Shapley values of each sine, and the curve's by each entry of the direction."""
        products, levels, angles = wave_products(self.direction, FREQUENCIES, "shapley")
        cosines, sines, inverse = np.cos(angles), np.sin(angles), 1 / levels
        joining = 2j * sines * inverse
        of_sines = np.einsum("uk,ukj->kj", products, joining).imag
        # Only the sines have Shapley values; the derivative of a level by its angle is `turning`.
        weighted = products * FREQUENCIES * self.curve[len(FREQUENCIES) :]
        means = levels.imag / np.where(sines == 0, 1, sines)
        turning = (1j * means * cosines - sines) * inverse * weighted[..., None]
        flat = (-1, len(self.direction))
        jacobian = (turning.reshape(flat).T @ joining.reshape(flat)).imag
        own = np.einsum("uk,ukj->j", weighted, 2j * cosines * inverse).imag
        np.fill_diagonal(jacobian, own)
        return of_sines, jacobian


def find_single_index(observed: Observed, slopes: Floats) -> SingleIndex | None:
    """The model near `slopes`, if it explains what a line does not."""
    if observed.follows_size or not _is_curved(observed, slopes):
        return None
    return _fit(observed, slopes)


class IndexErrors(NamedTuple):
    """A model's mean square error on held-out values beyond twice its own, and the largest one."""

    excess: float = 0.0
    largest: float = 0.0


def on_two_thirds(observed: Observed) -> tuple[Masks, SingleIndex]:
    """Which values are held out, and the model of the others."""
    held = np.arange(len(observed.values)) // 2 % 3 == 2
    kept = Observed(observed.coalitions[~held], observed.values[~held], observed.paired)
    return held, _fit(kept, shrunken_slopes(kept))


def held_out_errors(observed: Observed, held: Masks, index: SingleIndex) -> IndexErrors:
    """Of a model fitted without the `held` values, in `observed.unit`.

    A single index can separate the wins and losses of a vote and still point the wrong way.
    """
    centre, scale = _moments(observed.values[~held])
    fitted = centre + scale * index.waves(Points.of(observed.coalitions)) @ index.curve
    residuals = (observed.values - fitted) / observed.unit
    excess = np.mean(residuals[held] ** 2) - 2 * np.mean(residuals[~held] ** 2)
    unseen = observed.unseen_shares()[observed.coalitions.sum(1)]
    return IndexErrors(max(excess, 0), np.abs(residuals * unseen**0.5)[held].max())


def _moments(values: Floats) -> tuple[float, float]:
    """The mean and the standard deviation, whose square could overflow."""
    return values.mean(), np.hypot.reduce(values - values.mean()) / len(values) ** 0.5 or 1.0


def _fit(observed: Observed, direction: Floats) -> SingleIndex:
    """Gauss-Newton steps from `direction`, for as long as they fit much better.

    A saturated probability tells those steps nothing, but its log-odds still give the direction.
    """
    signs, (centre, scale) = Points.of(observed.coalitions).signs, _moments(observed.values)
    values, noise, steps = (
        (observed.values - centre) / scale,
        tuning.FIRST_NOISE,
        tuning.MOST_INDEX_STEPS,
    )
    if log_odds := observed.log_odds:
        direction = shrunken_slopes(log_odds)
        steps *= len(values) > tuning.ROWS_PER_INDEX_WEIGHT * len(direction)
    for taken in range(steps + 1):
        direction = _normalised(direction + 1e-100, signs)
        basis = waves(signs @ direction)
        system = basis.T @ basis + np.diag(noise / np.tile(tuning.LINK_VARIANCE * SPECTRUM, 2))
        index = SingleIndex(direction, solve_positive(system, basis.T @ values))
        residual = values - basis @ index.curve
        before, noise = noise, max(residual.var(), tuning.LEAST_NOISE)
        stalled = taken >= tuning.FEWEST_INDEX_STEPS and noise > tuning.INDEX_PROGRESS * before
        if stalled or taken == steps:
            break
        tangent = signs * (basis @ index.steepness)[:, None]
        tangent -= basis @ solve_positive(system, basis.T @ tangent)
        pull = noise / (direction**2 + tuning.DIRECTION_FLOOR * np.mean(direction**2))
        direction = direction + solve_positive(
            tangent.T @ tangent + np.diag(pull), tangent.T @ residual - pull * direction
        )
    return index


def _normalised(direction: Floats, signs: Floats) -> Floats:
    """Scaled so that the scores fill the link's range, with a margin for those not yet seen."""
    widest = tuning.SCORE_MARGIN * np.abs(signs @ direction).max()
    return direction / (min(np.abs(direction).sum(), widest) or 1)


def _is_curved(observed: Observed, direction: Floats) -> bool:
    """Whether a few simple curves of the score explain much of what a line leaves."""
    scores = observed.points.signs @ direction
    scores /= np.abs(scores).max() + 1e-300
    columns = [scores, np.sin(3 * scores), np.tanh(8 * scores)]
    if not observed.paired:
        columns = [np.ones_like(scores), *columns, scores**2, np.cos(4 * scores)]
    explained = (np.linalg.qr(np.array(columns).T)[0].T @ observed.targets) ** 2
    straight = 1 if observed.paired else 2
    left = observed.targets @ observed.targets - explained[:straight].sum()
    enough = len(scores) > tuning.FEWEST_INDEX_ROWS
    return enough and explained[straight:].sum() > tuning.LINK_GAIN * left > 1e-20
