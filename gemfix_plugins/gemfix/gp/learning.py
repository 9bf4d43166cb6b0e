"""Learn the prior by maximising the marginal likelihood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.gp import tuning
from gemfix_plugins.gemfix.gp.algebra import diagonal, nugget, solve_positive, whitener
from gemfix_plugins.gemfix.gp.index_kernels import LinkKernel
from gemfix_plugins.gemfix.gp.kernels import Kernel
from gemfix_plugins.gemfix.gp.observed import Observed, Points
from gemfix_plugins.gemfix.gp.prior import Prior, size_features
from gemfix_plugins.gemfix.gp.single_index import find_single_index


def learn(
    observed: Observed,
    slopes: Floats,
    extra: Sequence[Kernel] = (),
    *,
    rows: int = tuning.LEARNING_ROWS,
    warm_start: Prior | None = None,
    steps: int | None = None,
) -> Prior:
    """The prior for one game, whose Shapley values are roughly in proportion to `slopes`.

    `extra` are further kernels to weigh, and `rows` about how many points to learn from. At most
    `steps` Newton steps are taken, from `warm_start` if there is one, while they gain much.
    """
    slopes = slopes / (np.abs(slopes).mean() or 1) + 1e-100
    index = find_single_index(observed, slopes)
    link = LinkKernel.along(index, observed.points, observed.paired) if index else None
    guess = Prior.guess(observed.paired, _relevance(slopes, observed), link, extra)
    rows = max(rows, len(slopes) * 3 // 2) * (1 if observed.paired else 2)
    head = slice(min(rows, tuning.MOST_LEARNING_ROWS))
    likelihood = _Likelihood(guess, observed.points.take(head), observed.targets[head])
    prior = _with_weights(guess, warm_start) if warm_start else guess
    precision = _hyperprior_precision(guess)
    # A link kernel gains its weight slowly, and then counts for much.
    worth = tuning.WORTH_A_WARM_STEP if warm_start and not link else tuning.WORTH_A_STEP
    for _ in range(steps or tuning.MOST_NEWTON_STEPS):
        gradient, curvature = likelihood.derivatives(prior)
        gradient += precision @ (_flat(prior) - _flat(guess))
        curvature += precision
        diagonal(curvature)[:] += tuning.DAMPING
        step = -solve_positive(curvature, gradient)
        prior = _moved(prior, step)
        if -gradient @ step < worth * len(likelihood.targets):
            break
    return prior


def _relevance(slopes: Floats, observed: Observed) -> Floats:
    """Words that matter come in phrases, and patches in objects, so neighbours share relevance."""
    relevance = np.abs(slopes)
    if observed.neighbours is not None:
        (own, other), around, count = observed.neighbours.T, slopes**2, len(slopes)
        degrees = np.bincount(own, minlength=count)
        for _ in range(tuning.NEIGHBOUR_STEPS):
            around = (around + np.bincount(own, around[other], count)) / (1 + degrees)
        relevance = np.sqrt(slopes**2 + tuning.NEIGHBOUR_SHARE * (around - slopes**2))
        relevance /= relevance.mean()
    return relevance + tuning.LEAST_RELEVANCE


def _with_weights(guess: Prior, earlier: Prior) -> Prior:
    """`guess`, with the weights of the kernels that an earlier prior also has."""
    indexed = bool(guess.link and earlier.link)
    shared = len(tuning.LOG_SCALES + tuning.LOG_INDEX_SCALES * indexed)
    kept = earlier.log_scales[:shared].clip(tuning.LEAST_WARM_LOG_SCALE)
    return replace(
        guess,
        log_interaction_scales=earlier.log_interaction_scales,
        log_scales=np.r_[kept, guess.log_scales[shared:]],
        noise_weights=earlier.noise_weights,
    )


def _flat(prior: Prior) -> Floats:
    return np.concatenate([prior.log_interaction_scales, prior.log_scales, prior.noise_weights])


def _hyperprior_precision(guess: Prior) -> Floats:
    """Holds the weights near the guess, but lets the scales of each kind move together."""
    n_players, n_scales = guess.n_players, len(guess.log_scales)
    precisions = [tuning.INTERACTION_PRECISION, tuning.SCALE_PRECISION]
    precision = np.diag(np.repeat(precisions, [n_players, n_scales + len(guess.noise_weights)]))
    interactions, scales = slice(n_players), slice(n_players, n_players + n_scales)
    shared = tuning.SHARED_PRECISION / n_players**2 - precisions[0] / n_players
    precision[interactions, interactions] += shared
    precision[scales, scales] -= precisions[1] / n_scales
    return precision


def _moved(prior: Prior, step: Floats) -> Prior:
    """The prior after a step, cut to the trust region."""
    interactions, scales, by_size = np.split(step, [prior.n_players, -len(prior.noise_weights)])
    shift = interactions.mean()
    interactions = _within(interactions - shift, tuning.INTERACTION_STEP)
    interactions += _within(shift, tuning.SHARED_STEP) + prior.log_interaction_scales
    # For a lone variance Newton's step is 1 - 1/r, where the best step is log r.
    log_scales = prior.log_scales - np.log1p(-np.minimum(scales, tuning.SCALE_STEP))
    return replace(
        prior,
        log_interaction_scales=_within(interactions, tuning.MOST_LOG_INTERACTION),
        log_scales=log_scales - log_scales.max(),
        noise_weights=prior.noise_weights + _within(by_size, tuning.NOISE_STEP),
    )


def _within(numbers: Floats, limit: float) -> Floats:
    return numbers.clip(-limit, limit)


class _Likelihood:
    """The negative log likelihood of a game, with its scale profiled out."""

    def __init__(self, prior: Prior, points: Points, targets: Floats) -> None:
        self.points = points = Points(points.signs.astype(np.float32), points.sizes)
        self.targets = points.like(targets / (np.abs(targets).max() or 1))
        linear = prior.linear(points, points)
        self.grams = np.empty((len(prior.fixed), *linear.shape), linear.dtype)
        for gram, kernel in zip(self.grams, prior.fixed, strict=True):
            gram[:] = kernel.gram(points, points, linear)

    def derivatives(self, prior: Prior) -> tuple[Floats, Floats]:
        """The gradient, and the average information matrix that stands in for the Hessian."""
        signs, sizes, like = self.points.signs, self.points.sizes, self.points.like
        scales, noise = like(np.exp(prior.log_scales)), like(prior.white_noise.variances[sizes])
        product, slope = prior.product.gram_and_slope(self.points)
        flat = self.grams.reshape(len(self.grams), -1)
        gram = (scales[2:] @ flat).reshape(product.shape)
        gram += scales[1] * product
        diagonal(gram)[:] += noise + nugget(diagonal(gram))
        white = whitener(gram)
        precision = white @ white.T
        duals = precision @ self.targets
        length = np.sqrt(np.abs(self.targets @ duals) + 1e-30)
        duals /= length

        # For each weight, with D the gram's derivative: D @ duals, and trace(precision @ D).
        strengths, by_product = scales[1] * like(prior.product.strengths), product @ duals
        by_size = like(size_features(prior.n_players, prior.paired)[sizes])
        directions = np.column_stack(
            [
                strengths * (signs * (slope @ (signs * duals[:, None])) - by_product[:, None]),
                noise * duals,
                scales[1] * by_product,
                scales[2:] * (self.grams @ duals).T,
                by_size * (noise * duals)[:, None],
            ]
        )
        slope *= precision
        of_product, of_noise = np.vdot(precision, product), noise * precision.diagonal()
        traces = np.concatenate(
            [
                strengths * (((slope @ signs) * signs).sum(0) - of_product),
                [of_noise.sum(), scales[1] * of_product],
                scales[2:] * (flat @ precision.ravel()),
                of_noise @ by_size,
            ]
        )
        shares = duals @ directions
        whitened = (white.T @ (directions - np.outer(self.targets / length, shares))).astype(float)
        gradient = (traces - len(sizes) * shares.astype(float)) / 2
        return gradient, whitened.T @ whitened * len(sizes) / 2
