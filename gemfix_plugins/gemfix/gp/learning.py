"""Learn the prior by maximising the marginal likelihood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.gp.algebra import diagonal, nugget, solve_positive, whitener
from gemfix_plugins.gemfix.gp.bends import Bend
from gemfix_plugins.gemfix.gp.kernels import Kernel
from gemfix_plugins.gemfix.gp.observed import Observed, Points
from gemfix_plugins.gemfix.gp.prior import Prior, size_features
from gemfix_plugins.gemfix.gp.ridge import find_ridge

MOST_STEPS = 10
MOST_ROWS = 1280
_DAMPING = 0.3
_WORTH_A_STEP = 0.15  # twice the expected gain in log likelihood, per row
_LEAST_REACH = 0.1  # as a share of the mean: no player is ruled out


def learn(
    observed: Observed, slopes: Floats, extra: Sequence[Kernel] = (), rows: int = 256
) -> Prior:
    """The prior for one game, whose Shapley values are roughly in proportion to `slopes`.

    `extra` are further kernels to weigh, and `rows` about how many points to learn from.
    """
    slopes = slopes / (np.abs(slopes).mean() or 1) + 1e-100
    ridge = find_ridge(observed, slopes)
    bend = Bend.along(ridge, observed.points, observed.paired) if ridge else None
    guess = Prior.guess(observed.paired, np.abs(slopes) + _LEAST_REACH, bend, extra)
    head = slice(min(max(rows, len(slopes) * 3 // 2) * (1 if observed.paired else 2), MOST_ROWS))
    return tuned(guess, observed.points.take(head), observed.targets[head])


def tuned(guess: Prior, points: Points, targets: Floats) -> Prior:
    """The weights that fit one game, or several. Newton steps go on while they gain much."""
    prior, likelihood = guess, _Likelihood(guess, points, targets)
    precision = _hyperprior_precision(guess)
    for _ in range(MOST_STEPS):
        gradient, curvature = likelihood.derivatives(prior)
        gradient += precision @ (_flat(prior) - _flat(guess))
        curvature += precision
        diagonal(curvature)[:] += _DAMPING
        step = -solve_positive(curvature, gradient)
        prior = _moved(prior, step)
        if -gradient @ step < _WORTH_A_STEP * targets.size:
            break
    return prior


def _flat(prior: Prior) -> Floats:
    return np.concatenate([prior.log_boosts, prior.log_scales, prior.tilts])


def _hyperprior_precision(guess: Prior) -> Floats:
    """Holds the weights near the guess, but lets the boosts, and the scales, move together."""
    n_players, n_scales = guess.n_players, len(guess.log_scales)
    precision = np.diag(np.repeat([1.0, 0.1], [n_players, n_scales + len(guess.tilts)]))
    boosts, scales = slice(n_players), slice(n_players, n_players + n_scales)
    precision[boosts, boosts] += 0.3 / n_players**2 - 1 / n_players
    precision[scales, scales] -= 0.1 / n_scales
    return precision


def _moved(prior: Prior, step: Floats) -> Prior:
    """The prior after a step, cut to a length that the quadratic model can be trusted for."""
    boosts, scales, tilts = np.split(step, [prior.n_players, -len(prior.tilts)])
    shift = boosts.mean()
    boosts = (boosts - shift).clip(-1.5, 1.5) + shift.clip(-0.7, 0.7)
    # For a lone variance Newton's step is 1 - 1/r, where the best step is log r.
    log_scales = prior.log_scales - np.log1p(-np.minimum(scales, 0.8))
    return replace(
        prior,
        log_boosts=(prior.log_boosts + boosts).clip(-8, 8),
        log_scales=log_scales - log_scales.max(),
        tilts=prior.tilts + tilts.clip(-2, 2),
    )


class _Likelihood:
    """The negative log likelihood of one game or several, each with its scale profiled out."""

    def __init__(self, prior: Prior, points: Points, targets: Floats) -> None:
        self.points = points = Points(points.signs.astype(np.float32), points.sizes)
        self.targets = points.like(targets[..., None] / (np.abs(targets).max() or 1))
        linear = prior.linear(points, points)
        self.grams = np.empty((len(prior.fixed), *linear.shape), linear.dtype)
        for gram, kernel in zip(self.grams, prior.fixed, strict=True):
            gram[:] = kernel.gram(points, points, linear)

    def derivatives(self, prior: Prior) -> tuple[Floats, Floats]:
        """The gradient, and the average information matrix that stands in for the Hessian."""
        signs, sizes = self.points.signs, self.points.sizes
        like = self.points.like
        scales, rough = like(np.exp(prior.log_scales)), like(prior.rough.variances[sizes, None])
        product, slope = prior.product.gram_and_slope(self.points)
        flat = self.grams.reshape(len(self.grams), -1)
        gram = (scales[2:] @ flat).reshape(product.shape)
        gram += scales[1] * product
        diagonal(gram)[:] += rough[:, 0] + nugget(diagonal(gram))
        white = whitener(gram)
        precision = white @ white.mT
        duals = precision @ self.targets
        lengths = np.sqrt(np.abs(self.targets.mT @ duals) + 1e-30)
        duals /= lengths

        # For each weight, with D the gram's derivative: D @ duals, and trace(precision @ D).
        strengths, pushed = scales[1] * like(prior.product.strengths), product @ duals
        tilting = like(size_features(prior.n_players, prior.paired)[sizes])
        pushes = np.concatenate(
            [
                strengths * (signs * (slope @ (signs * duals)) - pushed),
                rough * duals,
                scales[1] * pushed,
                *(s * (gram @ duals) for s, gram in zip(scales[2:], self.grams, strict=True)),
                tilting * (rough * duals),
            ],
            axis=-1,
        )
        slope *= precision
        of_product = np.einsum("...nm,...nm->...", precision, product)[..., None, None]
        of_boosts = strengths * (((slope @ signs) * signs).sum(-2, keepdims=True) - of_product)
        of_rough = rough[:, 0] * _rows(diagonal(precision)).sum(0)
        traces = np.concatenate(
            [
                _rows(of_boosts).sum(0),
                [of_rough.sum(), scales[1] * of_product.sum()],
                scales[2:] * (flat @ precision.ravel()),
                of_rough @ tilting,
            ]
        )
        shares = duals.mT @ pushes
        whitened = _rows(white.mT @ (pushes - self.targets / lengths * shares)).astype(float)
        information, shares = whitened.T @ whitened, _rows(shares).astype(float)
        return (traces - len(sizes) * shares.sum(0)) / 2, information * len(sizes) / 2


def _rows(stack: Floats) -> Floats:
    return stack.reshape(-1, stack.shape[-1])
