"""Find out whether a game bends along one weighted sum of its players, as probabilities do."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.gp.algebra import solve_positive
from gemfix_plugins.gemfix.gp.observed import Observed, Points
from gemfix_plugins.results.closed_form import wave_products

# Scores lie in [-1, 1]; the period is longer, so that the two ends need not meet.
FREQUENCIES = np.pi / 2.4 * np.arange(0.5, 18)
SPECTRUM = (1 + (FREQUENCIES / 3) ** 2) ** -1.5
SPECTRUM /= SPECTRUM.sum()
FEWEST_STEPS, MOST_STEPS = 3, 10


def shrunken_slopes(observed: Observed) -> Floats:
    """A linear fit that pulls small slopes to zero, so that it works with few rows per player."""
    signs, targets = observed.points.signs, observed.targets
    if not observed.paired:
        signs, targets = signs - signs.mean(0), targets - targets.mean()
    gram, moments = signs.T @ signs, signs.T @ targets
    shares = np.full(len(gram), 1 / len(gram))  # of the variance; a twentieth is taken for noise
    for _ in range(3):
        slopes = solve_positive(gram + np.diag(0.05 / shares), moments)
        shares = (slopes**2 + 0.05 * np.mean(slopes**2)) / (np.mean(targets**2) or 1) + 1e-12
    return slopes


def waves(scores: Floats) -> Floats:
    """The cosine and then the sine of each frequency."""
    turns = np.empty((len(FREQUENCIES), len(scores)), complex)
    turns[0] = np.exp(1j * FREQUENCIES[0] * scores)
    turns[1:] = turns[0] ** 2
    turns = turns.cumprod(0)
    return np.vstack([turns.real, turns.imag]).T


@dataclass(frozen=True, eq=False)
class Ridge:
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


def find_ridge(observed: Observed, slopes: Floats) -> Ridge | None:
    """The ridge near `slopes`, by Gauss-Newton steps, if it explains what a line does not."""
    direction = slopes / np.abs(slopes).sum()
    if observed.follows_size or not _bends(observed, direction):
        return None
    return _fit(Points.of(observed.coalitions).signs, _standardised(observed), direction)


def optimism(observed: Observed) -> float:
    """The mean square by which a ridge misses unseen values, beyond twice that of its own.

    A ridge can separate the wins and losses of a vote perfectly and still point the wrong way.
    """
    signs, values = Points.of(observed.coalitions).signs, _standardised(observed)
    held = np.arange(len(values)) // 2 % 3 == 2
    slopes = shrunken_slopes(Observed(observed.coalitions[~held], values[~held], observed.paired))
    ridge = _fit(signs[~held], values[~held], (slopes + 1e-100) / np.abs(slopes + 1e-100).sum())
    squares = (values - waves(signs @ ridge.direction) @ ridge.curve) ** 2
    excess = max(squares[held].mean() - 2 * squares[~held].mean(), 0)
    return float(excess * np.var(observed.values / observed.unit))


def _standardised(observed: Observed) -> Floats:
    values = observed.values / observed.unit
    return (values - values.mean()) / (values.std() or 1)


def _fit(signs: Floats, values: Floats, direction: Floats) -> Ridge:
    """Steps go on while they fit much better, as they do where the game is one ridge alone."""
    noise = 1e-3
    for taken in range(MOST_STEPS + 1):
        basis = waves(signs @ direction)
        system = basis.T @ basis + np.diag(noise / np.tile(10 * SPECTRUM, 2))
        ridge = Ridge(direction, solve_positive(system, basis.T @ values))
        residual = values - basis @ ridge.curve
        before, noise = noise, max(residual.var(), 1e-6)
        if taken == MOST_STEPS or (taken >= FEWEST_STEPS and noise > 0.8 * before):
            break
        tangent = signs * (basis @ ridge.steepness)[:, None]
        tangent -= basis @ solve_positive(system, basis.T @ tangent)
        pull = noise / (direction**2 + 0.2 * np.mean(direction**2))
        direction = direction + solve_positive(
            tangent.T @ tangent + np.diag(pull), tangent.T @ residual - pull * direction
        )
        direction /= np.abs(direction).sum()
    return ridge


def _bends(observed: Observed, direction: Floats) -> bool:
    """Whether a few simple curves of the score explain a fifth of what a line leaves."""
    scores = observed.points.signs @ direction
    scores /= np.abs(scores).max() + 1e-300
    columns = [scores, np.sin(3 * scores), np.tanh(8 * scores)]
    if not observed.paired:
        columns = [np.ones_like(scores), *columns, scores**2, np.cos(4 * scores)]
    explained = (np.linalg.qr(np.array(columns).T)[0].T @ observed.targets) ** 2
    straight = 1 if observed.paired else 2
    left = observed.targets @ observed.targets - explained[:straight].sum()
    return len(scores) > 16 and explained[straight:].sum() > 0.2 * left > 1e-20
