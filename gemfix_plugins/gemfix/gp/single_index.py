"""The single-index model: a link function of one weighted sum, as in a classifier."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gemfix_plugins.arrays import Floats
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
    for _ in range(tuning.PILOT_PASSES):
        slopes = solve_positive(gram + np.diag(tuning.PILOT_NOISE / shares), moments)
        squares = slopes**2 + tuning.PILOT_FLOOR * np.mean(slopes**2)
        shares = squares / (np.mean(targets**2) or 1) + 1e-12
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
    """The model near `slopes`, by Gauss-Newton steps, if it explains what a line does not."""
    direction = slopes / np.abs(slopes).sum()
    if observed.follows_size or not _is_curved(observed, direction):
        return None
    return _fit(Points.of(observed.coalitions).signs, _standardised(observed), direction)


def generalisation_gap(observed: Observed) -> float:
    """The mean square error on held-out values, beyond twice that on the fitted ones.

    A single index can separate the wins and losses of a vote and still point the wrong way.
    """
    signs, values = Points.of(observed.coalitions).signs, _standardised(observed)
    held = np.arange(len(values)) // 2 % 3 == 2
    slopes = shrunken_slopes(Observed(observed.coalitions[~held], values[~held], observed.paired))
    index = _fit(signs[~held], values[~held], (slopes + 1e-100) / np.abs(slopes + 1e-100).sum())
    squares = (values - waves(signs @ index.direction) @ index.curve) ** 2
    excess = max(squares[held].mean() - 2 * squares[~held].mean(), 0)
    return float(excess * np.var(observed.values / observed.unit))


def _standardised(observed: Observed) -> Floats:
    values = observed.values / observed.unit
    return (values - values.mean()) / (values.std() or 1)


def _fit(signs: Floats, values: Floats, direction: Floats) -> SingleIndex:
    """Steps go on while they fit much better, as they do where the model is the whole game."""
    noise = tuning.FIRST_NOISE
    for taken in range(tuning.MOST_INDEX_STEPS + 1):
        basis = waves(signs @ direction)
        system = basis.T @ basis + np.diag(noise / np.tile(tuning.LINK_VARIANCE * SPECTRUM, 2))
        index = SingleIndex(direction, solve_positive(system, basis.T @ values))
        residual = values - basis @ index.curve
        before, noise = noise, max(residual.var(), tuning.LEAST_NOISE)
        stalled = taken >= tuning.FEWEST_INDEX_STEPS and noise > tuning.INDEX_PROGRESS * before
        if stalled or taken == tuning.MOST_INDEX_STEPS:
            break
        tangent = signs * (basis @ index.steepness)[:, None]
        tangent -= basis @ solve_positive(system, basis.T @ tangent)
        pull = noise / (direction**2 + tuning.DIRECTION_FLOOR * np.mean(direction**2))
        direction = direction + solve_positive(
            tangent.T @ tangent + np.diag(pull), tangent.T @ residual - pull * direction
        )
        direction /= np.abs(direction).sum()
    return index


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
