"""Learn the prior by maximising the marginal likelihood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.process.algebra import cholesky, solve_positive, whitener
from gemfix_plugins.gemfix.process.kernels import Additive, Bend, Drift, Kernel, Size, Turn
from gemfix_plugins.gemfix.process.observed import Observed
from gemfix_plugins.gemfix.process.posterior import Posterior
from gemfix_plugins.gemfix.process.prior import Prior
from gemfix_plugins.gemfix.process.ridge import find_ridge, shrunken_slopes

# Where the weights start: rough, product, additive, drift, size, bend and turn.
_LOG_SCALES = (-3, 0, -1, -1.5, -3, -2, -2)
FEWEST_STEPS, MOST_STEPS = 3, 10
_N_TILTS = 3
_ROWS = 256
_DAMPING = 0.3
_WORTH_A_STEP = 0.15  # twice the expected gain in log likelihood, per row


def learn(
    blocks: Sequence[Observed],
    *,
    guide: Prior | None = None,
    extra: Sequence[Kernel] = (),
) -> Prior:
    """One prior for all blocks. A few Newton steps give all the gain; more begin to overfit.

    Only a very smooth game, whose likelihood is still climbing fast, gets further steps.
    `guide` is an earlier prior, which gives the first slopes, and `extra` further kernels to weigh.
    """
    slopes = [
        Posterior(guide, block.head(2 * _ROWS + len(guide.slopes))).shapley
        if guide
        else block.unit * shrunken_slopes(block)
        for block in blocks
    ]
    prior = centre = _first_guess(blocks[0], np.array(slopes) / blocks[0].unit, extra)
    most = min(max(_ROWS, 2 * len(prior.slopes)), 4 * _ROWS) * (1 if prior.paired else 2)
    rows = min(len(blocks[0].targets), most)
    affordable = blocks[: max(_ROWS**2 // rows**2, 1)]
    likelihoods = [_Likelihood(block.head(rows), prior) for block in affordable]
    precision = _hyperprior_precision(len(prior.slopes), len(prior.log_scales))
    for taken in range(1, MOST_STEPS + 1):
        gradient = precision @ (_flat(prior) - _flat(centre))
        curvature = precision + _DAMPING * np.eye(len(precision))
        for likelihood in likelihoods:
            slope, information = likelihood.derivatives(prior)
            gradient, curvature = gradient + slope, curvature + information
        step = -solve_positive(curvature, gradient)
        prior = _moved(prior, step)
        if taken >= FEWEST_STEPS and -gradient @ step < _WORTH_A_STEP * rows * len(likelihoods):
            break
    return prior


def _first_guess(observed: Observed, slopes: Floats, extra: Sequence[Kernel]) -> Prior:
    """Players with large slopes are taken to interact most, but none is ruled out."""
    paired, sizes = observed.paired, np.sqrt(np.mean(slopes**2, axis=0)) + 1e-100
    sizes = sizes / sizes.mean() + 0.1
    variances, strengths = sizes**2 / np.sum(sizes**2), 1.5 * sizes**0.8 / np.sum(sizes**0.8)
    fixed: list[Kernel] = [Additive(variances), Drift(variances, paired), Size(len(sizes), paired)]
    if ridge := find_ridge(observed, slopes.mean(0) + 1e-100):
        fixed += [Bend.along(ridge, observed.points, paired), Turn(ridge, variances, paired)]
    log_scales = np.array(_LOG_SCALES[: 2 + len(fixed)] + (0,) * len(extra))
    return Prior(
        paired, variances, [*fixed, *extra], np.log(strengths), log_scales, np.zeros(_N_TILTS)
    )


def _flat(prior: Prior) -> Floats:
    return np.concatenate([prior.log_strengths, prior.log_scales, prior.tilts])


def _hyperprior_precision(n_players: int, n_scales: int) -> Floats:
    """Holds the parameters near the first guess, but lets each group move together."""
    strengths = 0.7 * (np.eye(n_players) - 1 / n_players) + 0.3 / n_players**2
    return block_diag(strengths, 0.1 * (np.eye(n_scales) - 1 / n_scales), 0.1 * np.eye(_N_TILTS))


def _moved(prior: Prior, step: Floats) -> Prior:
    """The prior after a step, cut to a length that the quadratic model can be trusted for."""
    strengths, scales, tilts = np.split(step, [len(prior.slopes), -_N_TILTS])
    shift = strengths.mean()
    strengths = np.clip(strengths - shift, -1.5, 1.5) + np.clip(shift, -0.7, 0.7)
    log_strengths = np.clip(prior.log_strengths + strengths, -12, 1)
    # Past a total of 12, distinct coalitions are independent, which is the rough part's job.
    log_strengths -= max(np.log(np.exp(log_strengths).sum() / 12), 0)
    # For a lone variance Newton's step is 1 - 1/r, where the best step is log r.
    log_scales = prior.log_scales - np.log1p(-np.minimum(scales, 0.8))
    return replace(
        prior,
        log_strengths=log_strengths,
        log_scales=log_scales - log_scales.max(),
        tilts=prior.tilts + np.clip(tilts, -2, 2),
    )


class _Likelihood:
    """The negative log likelihood of one block, with its overall scale profiled out."""

    def __init__(self, observed: Observed, prior: Prior) -> None:
        self.points, self.targets = observed.points, observed.targets
        linear = prior.linear(self.points, self.points)
        self.grams = np.array([k.gram(self.points, self.points, linear) for k in prior.fixed])

    def derivatives(self, prior: Prior) -> tuple[Floats, Floats]:
        """The gradient, and the average information matrix that stands in for the Hessian."""
        (signs, sizes), count = self.points, len(self.targets)
        scales, rough = np.exp(prior.log_scales), prior.rough.variances[sizes]
        product, slope = prior.product.gram_and_slope(self.points, self.points)
        flat = self.grams.reshape(len(self.grams), -1)
        gram = (scales[2:] @ flat).reshape(count, count)
        gram += scales[1] * product
        gram.flat[:: count + 1] += rough
        white = whitener(cholesky(gram))
        inverse = white.T @ white
        duals = inverse @ self.targets
        fit = self.targets @ duals + 1e-300

        # For each parameter, with D the gram's derivative: D @ duals, and trace(inverse @ D).
        strengths, tilting = scales[1] * prior.product.strengths, prior.size_features[sizes]
        pushed, trace = product @ duals, np.vdot(inverse, product)
        pushes = np.column_stack(
            [
                strengths * (signs * (slope @ (signs * duals[:, None])) - pushed[:, None]),
                rough * duals,
                scales[1] * pushed,
                (self.grams @ duals).T * scales[2:],
                tilting * (rough * duals)[:, None],
            ]
        )
        rough_traces = rough * inverse.diagonal()
        traces = np.r_[
            strengths * (np.einsum("nj,nj->j", (inverse * slope) @ signs, signs) - trace),
            rough_traces.sum(),
            scales[1] * trace,
            scales[2:] * (flat @ inverse.ravel()),
            rough_traces @ tilting,
        ]
        shares = duals @ pushes / fit
        information = pushes.T @ (inverse @ pushes) / fit - np.outer(shares, shares)
        return (traces - count * shares) / 2, information * count / 2
