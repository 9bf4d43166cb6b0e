"""From pooled pairs to answers: the lines' mean slopes, plus the values of what they leave."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import CoarseFloats, Floats, Masks
from gemfix_plugins.games import ModelGame
from gemfix_plugins.games.base import require_room
from gemfix_plugins.games.evaluation import outputs_by_draw
from gemfix_plugins.games.model_game import SAMPLED
from gemfix_plugins.games.population import Population, event_height
from gemfix_plugins.games.sampler import standardised
from gemfix_plugins.gemfix.estimates import Answer, with_length
from gemfix_plugins.gemfix.pooled.design import chance_ratios, pooled_design
from gemfix_plugins.gemfix.pooled.pairs import PairData
from gemfix_plugins.gemfix.pooled.regression import Lines, Regression
from gemfix_plugins.gemfix.stratified.exact import SparseStrata
from gemfix_plugins.gemfix.stratified.fit import StratifiedFit, Structure
from gemfix_plugins.gemfix.stratified.outputs import Outputs
from gemfix_plugins.gemfix.stratified.sample import SamplingFrame
from gemfix_plugins.limits import MAX_POOLED_CELLS, require_at_most
from gemfix_plugins.results.result import ERROR_DRAWS
from gemfix_plugins.threads import one_blas_thread

ROUTE = "pooled design + regression"
_RARE_TIES, _TIES_STEP = 0.98, 8  # the share of pairs in which a player differs, on every eighth
_UNSEEN_EVENT = 1.0  # pairs on which an event as large as the range may have been due, and missed


class _Pool:
    """What the games of one background share, for a design of `count` pairs on `players`."""

    @one_blas_thread()
    def __init__(self, population: Population, players: Masks, count: int, seed: int) -> None:
        self.shares, self.outputs = population.weights, population.outputs
        self.is_sample = population.is_sample
        self.design = pooled_design(population, int(players.sum()), count, seed)
        self.present = np.ascontiguousarray(self.design.present.T, np.float32)
        self.sizes = self.present.sum(0)
        covariates = population.covariates[:, players]
        self.regression = Regression(self.design, self.shares, population.scores, covariates)
        self._mean, self._discounts = population.mean, population.outlier_discounts[:, None]
        own = self._discounts * (self.outputs - self._mean)
        self._extremes = np.array([own.min(0), own.max(0)])

    def event_heights(self, outputs: Floats, prediction: Floats) -> Floats:
        """How large an event may be that none of these ``(2, pairs, outputs)`` shows."""
        seen = self._discounts[self.design.rows] * (outputs - self._mean)
        ends = [seen.min((0, 1)), seen.max((0, 1)), prediction - self._mean, self._extremes]
        return event_height(np.ptp(np.vstack(ends), axis=0))

    @cached_property
    def coalitions(self) -> Masks:
        """Both sides of each pair. Then the example itself, which checks the model's batches."""
        present = self.design.present
        return np.pad([present, ~present], [(0, 0), (0, 1), (0, 0)], constant_values=True)

    @cached_property
    def covariates_for_pairs(self) -> Floats:
        """Results keep these, so they are few and coarse."""
        return self.regression.covariates[1:4].astype(np.float16)

    @cached_property
    def frame(self) -> SamplingFrame:
        shape = self.design.players.shape
        return SamplingFrame(
            np.full(shape[0], 1 / shape[0]), np.zeros(shape[0]), np.ones(shape, bool)
        )

    @cached_property
    def no_terms(self) -> SparseStrata:
        return SparseStrata.none(*self.frame.live.shape)

    @cached_property
    def has_every_row(self) -> bool:
        return bool(np.bincount(self.design.rows, minlength=len(self.shares)).all())


class _Fitted(NamedTuple):
    """One output's. `totals` is what each pair's own game gains, and `gain` their true mean."""

    lines: Lines
    even: Floats
    totals: Floats
    gain: float


class _Solution(NamedTuple):
    """One output's, in its own unit."""

    values: Floats
    std: Floats
    error_draws: Floats
    structure: Structure


def solve(games: Sequence[ModelGame], stages: list[int], seed: int) -> Iterator[list[Answer]]:
    """Of games with the same background and active players, after each of some growing budgets."""
    first = games[0]
    population, players = _population_of(first)
    outputs = [np.zeros((2, 0, population.outputs.shape[1]))] * len(games)
    for budget in stages:
        count, done = count_pairs(first, budget), outputs[0].shape[1]
        what = "pairs of model rows times features, with under eight pairs per background row"
        require_at_most(count * int(players.sum()), MAX_POOLED_CELLS, what, "Lower the budget.")
        require_room(2 * count, population.outputs.shape[1])
        make = partial(_Pool, population, players, count, seed)
        pool = population.kept((ROUTE, count, seed, players.tobytes()), make)

        draws = first.draws[pool.design.rows] if first.population is None else pool.design.rows
        asked = [game.using(np.r_[draws[done:], draws[0]]) for game in games]
        new = outputs_by_draw(asked, [pool.coalitions[:, done:]] * len(games))
        outputs = [np.hstack([old, own[:, :-1]]) for old, own in zip(outputs, new, strict=True)]
        with one_blas_thread():
            answers = _answers(pool, [game.using(draws) for game in games], outputs)
        described = first.context.background.removesuffix(SAMPLED)
        described += SAMPLED * (not pool.has_every_row)
        yield [answer._replace(evaluations=budget, background=described) for answer in answers]


def count_pairs(game: ModelGame, budget: int) -> int:
    """The full coalition takes no model row, and the empty one none if it is known already."""
    return (budget - 1 - (game.population is None)) * game.inputs_per_evaluation // 2


def _population_of(game: ModelGame) -> tuple[Population, Masks]:
    """And the active ones among its players. A small background's takes one evaluation."""
    if game.population:
        return game.population, game.active
    shares, n_players = game.weights / game.weights.sum(), int(game.active.sum())
    (outputs,) = game.by_draw(np.zeros((1, 1, n_players), bool))
    gaps = standardised(game.gaps(), shares)[..., None]
    population = Population(shares, outputs, gaps, 0 * outputs[:1], len(shares))
    return population, np.ones(n_players, bool)


def _answers(pool: _Pool, games: list[ModelGame], outputs: list[Floats]) -> list[Answer]:
    starts, base = pool.outputs[pool.design.rows], pool.shares @ pool.outputs
    extremes = np.array([pool.outputs.min(0), pool.outputs.max(0)])
    answers = []
    ends = [game.behaviour.prediction.reshape(1, -1) for game in games]
    kinds = [
        Outputs.of(np.vstack([own.reshape(-1, len(base)), end, extremes]).T)
        for own, end in zip(outputs, ends, strict=True)
    ]
    # One fit takes the distinct outputs of all games, as rows of these arrays.
    odd, even, totals, gains = [], [], [], []
    for own, end, kind in zip(outputs, ends, kinds, strict=True):
        for output, scale in kind.distinct.items():
            inside, outside = (own[..., output] - starts[:, output]) / scale.unit
            totals.append((end[0, output] - starts[:, output]) / scale.unit)
            gains.append((end[0, output] - base[output]) / scale.unit)
            odd.append((inside - outside) / 2 - pool.regression.tilts * totals[-1])
            even.append((inside + outside - totals[-1]) / 2)
    fitted = map(_Fitted, map(Lines, *pool.regression.fit(np.array(odd))), even, totals, gains)

    for game, own, end, kind in zip(games, outputs, ends, kinds, strict=True):
        noise = 0 * base if game.behaviour.noise is None else game.behaviour.noise
        missed = _UNSEEN_EVENT * pool.event_heights(own, end) / len(starts)
        # The prediction's own noise is shared out among the players.
        floors = np.hypot(missed, noise / game.differs.shape[1])
        solutions = {
            output: _solve_output(
                pool, game.differs, next(fitted), scale.rounding, floors[output] / scale.unit
            )
            for output, scale in kind.distinct.items()
        }
        each = [solutions[leader] for leader in kind.leaders.tolist()]
        values = np.column_stack([one.values for one in each]) * kind.factors
        std = np.column_stack([one.std for one in each]) * np.abs(kind.factors)
        draws = np.stack([one.error_draws for one in each], axis=-1) * kind.factors
        values += (end[0] - base - values.sum(0)) * _shares_of(std)
        structures = [one.structure for one in each]
        fits = list(map(StratifiedFit, structures, kind.factors.tolist(), values.T))
        answers.append(Answer(values, std, base, ROUTE, fits, own, None, error_draws=draws))
    return answers


def _shares_of(std: Floats) -> Floats:
    """By variance, so that the least sure values make up what the sum lacks."""
    variances = np.square(std / (std.max(0) + np.finfo(float).tiny)) + ~std.any(0)
    return variances / variances.sum(0)


def _solve_output(
    pool: _Pool, live: Masks, fitted: _Fitted, rounding: float, floor: float
) -> _Solution:
    """The line's mean slopes, plus a Horvitz-Thompson estimate of the values of what it leaves.

    A player that equals a background row is worth exactly nothing against it. So what the line
    gives it there is taken back, and the residuals are shared among the `live` players only.
    """
    (lines, even, totals, gain), design, (count, width) = fitted, pool.design, live.shape
    weights, coefficients = design.weights, lines.coefficients.astype(np.float32)
    mean_slopes = lines.coefficients[0] + (gain - lines.coefficients[0].sum()) / width

    # Arrays of a row per player cover only those that are often equal. For the others, rare ties
    # are ignored, and products with the design serve.
    tied = np.flatnonzero((live[::_TIES_STEP].mean(0) < _RARE_TIES) | pool.is_sample)
    is_idle, present = ~live.T[tied], pool.present[tied]
    slopes = np.einsum("kpn,kp->pn", pool.regression.covariates[:, tied], coefficients[:, tied])
    slopes += ((totals - lines.totals) / width).astype(np.float32)
    idle = slopes * is_idle
    n_live = np.maximum(width - is_idle.sum(0), 1)
    n_joined, returned = pool.sizes - np.einsum("pn,pn->n", present, is_idle), idle.sum(0)
    fractions, splits = n_joined / n_live, n_joined * (n_live - n_joined)
    gains = (splits > 0) * chance_ratios(width, n_live) * n_live / np.maximum(splits, 1) * weights
    moved = np.einsum("pn,pn->n", idle, present) - fractions * returned
    idle *= weights.astype(np.float32)

    def pulls(residuals: Floats) -> Floats:
        """What each pair adds to a live player: if it is present, and in any case."""
        own = gains * (residuals + moved)
        return np.array([own, returned / n_live * weights - own * fractions], np.float32)

    def shares(if_present: Floats, always: Floats) -> Floats:
        return (present * if_present + always) * ~is_idle - idle

    if_present, always = pulls(lines.residuals)
    values = pool.present @ if_present + always.sum()
    values[tied] = shares(if_present, always).sum(1)

    if_present, always = pulls(lines.held_out)
    errors = shares(if_present, always)
    variances = pool.present @ (if_present * (if_present + 2 * always)) + always @ always
    variances[tied] = np.einsum("pn,pn->p", errors, errors)
    if pool.is_sample:
        variances = np.maximum(variances, _sampling_variances(pool, errors, slopes))
    draws = np.einsum("pgn,gn->pg", _grouped(pool.present), _grouped(if_present))
    draws += _grouped(always).sum(1)
    draws[tied] = _grouped(errors).sum(2)
    unseen = np.hypot(floor, rounding)
    std = np.hypot(np.sqrt(variances.clip(0), dtype=float), unseen)

    relevance = mean_slopes**2 + np.square(coefficients[1:]).sum(0)
    relevance[tied] = np.einsum("pn,pn,pn->p", slopes, slopes, ~is_idle) / count
    repeats = count / len(pool.shares) * pool.is_sample
    data = PairData(
        design,
        tied,
        np.packbits(is_idle),
        pool.covariates_for_pairs,
        coefficients[1:4],
        mean_slopes,
        repeats,
    )
    block = design.block(lines.residuals + lines.trends, even)
    facts = relevance, rounding, 0.0, float(unseen), data.estimate
    structure = Structure(pool.frame, pool.no_terms, [block], *facts)
    return _Solution(mean_slopes + values, std, with_length(draws, std), structure)


def _grouped(by_pair: CoarseFloats) -> CoarseFloats:
    """The last axis in random groups, each of which gives one draw of an error."""
    size = by_pair.shape[-1] // ERROR_DRAWS
    return by_pair[..., : size * ERROR_DRAWS].reshape(*by_pair.shape[:-1], ERROR_DRAWS, size)


def _sampling_variances(pool: _Pool, errors: Floats, slopes: Floats) -> Floats:
    """If the rows are a sample, each is one cluster, and a jump may fall between two of them."""
    by_row = [np.bincount(pool.design.rows, own) for own in errors]
    return np.square(by_row).sum(1) + (np.ptp(slopes, axis=1) / len(pool.shares)) ** 2 / 4
