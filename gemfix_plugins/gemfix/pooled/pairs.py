"""The Shapley interaction index of every pair, from the even parts of pooled pairs.

Against one background row, a game of pairs has an even part of minus half the sum of the pairs that
the coalition splits. A ridge regression models each row's pairs as a bilinear form in features of
the two players. Its mean is the estimate, plus a Horvitz-Thompson estimate for what it leaves.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from gemfix_plugins.arrays import CoarseFloats, Floats, Indices, Masks
from gemfix_plugins.gemfix.pooled.design import PooledDesign, chance_ratios
from gemfix_plugins.gemfix.stratified.pairs import Pairs, prior_shape, shrunk
from gemfix_plugins.gemfix.stratified.sample import Block

_PAIRS_PER_COEFFICIENT = 4  # below this, each player gets fewer features
_PENALTY = 0.5  # for each coefficient, in pairs
_STEPS = 10  # of conjugate gradients: what they leave is estimated without bias anyway
_INFLATION = 1.1


@dataclass(frozen=True, eq=False)
class PairData:
    """What the pairs need besides the even parts.

    Attributes
    ----------
    tied, is_idle
        Some players, and packed ``(those, pairs)``: whether each equals the pair's background row.
    covariates, coefficients, mean_slopes
        Of the lines that gave the values.
    repeats
        If the rows are themselves a sample, the pairs that each has.
    """

    design: PooledDesign
    tied: Indices
    is_idle: np.ndarray
    covariates: Floats
    coefficients: CoarseFloats
    mean_slopes: Floats
    repeats: float

    def estimate(self, blocks: list[Block], relevance: Floats) -> tuple[Pairs, list[Block]]:
        """And the groups without what the regression explains of how their rows differ."""
        design, (count, width) = self.design, self.design.present.shape
        live = np.ones((count, width), bool)
        live[:, self.tied] = (
            np.unpackbits(self.is_idle, count=count * len(self.tied)).reshape(-1, count).T == 0
        )
        even, shape = design.even_of(blocks[0]), prior_shape(relevance)
        fitted, residuals, freedom = _regress(self._features(live), design, even, shape)
        values, variances = _horvitz_thompson(design, live, residuals)
        variances *= (1 + 2 * self.repeats / width / (width - 1)) / max(1 - freedom / count, 0.3)
        inside = design.present.astype(float)
        splits = np.vecdot(inside @ fitted, 1 - inside) / -2
        block = replace(blocks[0], even=design.in_groups(residuals, splits))
        return shrunk(fitted + values, variances, shape, _INFLATION), [block]

    def _features(self, live: Masks) -> Floats:
        """``(pairs, features, players)``: each player's slope, one, and its covariates."""
        covariates, (count, width) = self.covariates.astype(np.float32).mT, live.shape
        slopes = self.mean_slopes + np.einsum("knp,kp->np", covariates, self.coefficients)
        room = max(int(np.sqrt(2 * count / _PAIRS_PER_COEFFICIENT)) // width, 1)
        features: list[Floats] = []
        for given in [slopes, np.ones_like(slopes), *covariates[1:]][:room]:
            # Orthonormal within each player, so that few steps of the solver are enough.
            own = (given * live).astype(np.float32)
            least = 1e-3 * np.sqrt(np.mean(own**2, axis=0)) + 1e-30
            for earlier in features:
                own -= earlier * np.mean(earlier * own, axis=0)
            length = np.sqrt(np.mean(own**2, axis=0))
            features.append(own * (length > least) / (length + least * 1e-3))
        return np.stack(features, axis=1)


def _regress(
    features: Floats, design: PooledDesign, even: Floats, shape: Floats
) -> tuple[Floats, Floats, float]:
    """The mean of the fitted pairs, the residuals, and the fit's degrees of freedom."""
    count, depth, width = features.shape
    inside = (features * design.present[:, None]).reshape(count, -1)
    features, size = features.reshape(count, -1), depth * width
    outside = features - inside
    is_pair = np.tile(1 - np.eye(width, dtype=np.float32), (depth, depth))
    # An even part varies with the number of pairs that its coalition splits.
    is_live = features.reshape(count, depth, width).any(1)
    n_live, n_joined = is_live.sum(1), (is_live & design.present).sum(1)
    precisions = n_live * (n_live - 1) / np.maximum(n_joined * (n_live - n_joined), 1)
    precisions = (precisions * design.weights * count).astype(np.float32)

    def predict(form: Floats) -> Floats:
        return np.einsum("nf,nf->n", inside @ form.astype(np.float32), outside) / -2

    def moments(targets: Floats) -> Floats:
        half = (inside.T * (targets * precisions).astype(np.float32)) @ outside / -2
        return (half + half.T) * is_pair

    penalties = _PENALTY * size**2 / 2 * np.tile(shape.mean() / shape, (depth, depth))
    information = (np.square(inside).T * precisions) @ np.square(outside) / 4
    information = (information + information.T) * is_pair

    def normal(flat: Floats) -> Floats:
        form = flat.reshape(size, size)
        return (moments(predict(form)) + penalties * form).ravel()

    diagonal = (information + penalties).ravel()
    operators = (
        LinearOperator((size**2,) * 2, function, dtype=float)
        for function in (normal, lambda flat: flat / diagonal)
    )
    form = cg(
        next(operators), moments(even).ravel().astype(float), M=next(operators), maxiter=_STEPS
    )[0]
    form = form.reshape(size, size)
    means = (features.T * design.weights.astype(np.float32)) @ features
    fitted = (form * means).reshape(depth, width, depth, width).sum((0, 2))
    return fitted, even - predict(form), float(np.sum(information.ravel() / diagonal) / 2)


def _horvitz_thompson(design: PooledDesign, live: Masks, even: Floats) -> tuple[Floats, Floats]:
    """The pairs of a game with this `even` part, and their variances."""
    inside, outside = (
        (live & side).astype(np.float32) for side in (design.present, ~design.present)
    )
    n_inside, n_outside = inside.sum(1), outside.sum(1)
    n_live = n_inside + n_outside
    pulls = even * design.weights * chance_ratios(live.shape[1], n_live) * n_live
    pulls *= (n_inside > 0) & (n_outside > 0)

    def summed(power: int) -> Floats:
        def over(left: CoarseFloats, right: CoarseFloats, ways: Floats, sign: int = 1) -> Floats:
            weights = (sign * pulls / np.maximum(ways, 1)) ** power
            return ((left.T * weights.astype(np.float32)) @ right).astype(float)

        split = over(inside, outside, n_inside * n_outside, -1)
        both = over(inside, inside, n_inside * (n_inside - 1))
        return split + split.T + both + over(outside, outside, n_outside * (n_outside - 1))

    return summed(1), summed(2)
