"""From pooled pairs to answers: the lines' mean slopes, plus the values of what they leave."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import ModelGame
from gemfix_plugins.games.base import require_room
from gemfix_plugins.games.evaluation import outputs_by_draw
from gemfix_plugins.games.model_game import SAMPLED
from gemfix_plugins.games.sampler import standardised
from gemfix_plugins.gemfix.estimates import Answer, with_length
from gemfix_plugins.gemfix.pooled.design import PooledDesign, chance_ratios, pooled_design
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
_UNSEEN_EVENT = 1.0  # pairs on which an event as large as the range may have been due, and missed


@dataclass(frozen=True, eq=False)
class _Pool:
    """What the games of one background share. `outputs` are the model's on each of its rows."""

    shares: Floats
    outputs: Floats
    design: PooledDesign
    regression: Regression
    is_sample: bool

    @classmethod
    @one_blas_thread()
    def of(
        cls,
        shares: Floats,
        outputs: Floats,
        scores: Floats,
        covariates: Floats,
        count: int,
        seed: int,
        is_sample: bool = False,
    ) -> "_Pool":
        design = pooled_design(shares, scores, covariates.shape[1], count, seed)
        return cls(
            shares, outputs, design, Regression(design, shares, scores, covariates), is_sample
        )

    @cached_property
    def coalitions(self) -> Masks:
        """Both sides of each pair. Then the example itself, which checks the model's batches."""
        present = self.design.present
        return np.pad([present, ~present], [(0, 0), (0, 1), (0, 0)], constant_values=True)

    @cached_property
    def covariates_for_pairs(self) -> Floats:
        """Results keep these, so they are few and coarse."""
        return self.regression.covariates[1:3].astype(np.float16)

    @cached_property
    def frame(self) -> SamplingFrame:
        shape = self.design.players.shape
        return SamplingFrame(
            np.full(shape[0], 1 / shape[0]), np.zeros(shape[0]), np.ones(shape, bool)
        )

    @cached_property
    def has_every_row(self) -> bool:
        return bool(np.bincount(self.design.rows, minlength=len(self.shares)).all())


class _Solution(NamedTuple):
    """One output's, in its own unit."""

    values: Floats
    std: Floats
    error_draws: Floats
    structure: Structure


def solve(games: Sequence[ModelGame], budget: int, seed: int) -> list[Answer]:
    """Of games with the same background and the same active players."""
    pool = _pool_of(games[0], budget, seed)
    rows, evaluated = np.r_[pool.design.rows, 0], budget
    require_room(2 * len(rows), pool.outputs.shape[1])
    visiting = [game.using(rows) for game in games]
    outputs = [own[:, :-1] for own in outputs_by_draw(visiting, [pool.coalitions] * len(games))]
    with one_blas_thread():
        answers = _answers(pool, visiting, outputs)
    own = games[0].context.background.removesuffix(SAMPLED) + SAMPLED * (not pool.has_every_row)
    return [answer._replace(evaluations=evaluated, background=own) for answer in answers]


def count_pairs(game: ModelGame, budget: int) -> int:
    """The full coalition takes no model row, and the empty one none if it is known already."""
    return (budget - 1 - (game.population is None)) * game.inputs_per_evaluation // 2


def _pool_of(game: ModelGame, budget: int, seed: int) -> _Pool:
    count, active, n_players = count_pairs(game, budget), game.active, int(game.active.sum())
    what = "pairs of model rows times features, where background rows get under eight pairs each"
    require_at_most(count * n_players, MAX_POOLED_CELLS, what, "Lower the budget.")
    if (known := game.population) is None:
        shares = game.weights / game.weights.sum()
        (outputs,) = game.by_draw(np.zeros((1, 1, n_players), bool))
        gaps = standardised(game.gaps(), shares)[..., None]
        return _Pool.of(shares, outputs, outputs[:, 0], gaps, count, seed)

    def make() -> _Pool:
        facts = known.weights, known.outputs, known.scores, known.covariates[:, active]
        return _Pool.of(*facts, count, seed, known.is_sample)

    return known.kept((ROUTE, count, seed, active.tobytes()), make)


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
    odd, even, totals = [], [], []
    for own, end, kind in zip(outputs, ends, kinds, strict=True):
        for output, scale in kind.distinct.items():
            inside, outside = (own[..., output] - starts[:, output]) / scale.unit
            totals.append((end[0, output] - starts[:, output]) / scale.unit)
            odd.append((inside - outside) / 2 - pool.regression.tilts * totals[-1])
            even.append((inside + outside - totals[-1]) / 2)
    fitted = zip(map(Lines, *pool.regression.fit(np.array(odd))), even, totals, strict=True)

    for game, own, end, kind in zip(games, outputs, ends, kinds, strict=True):
        live, noise = game.differs[:-1], game.behaviour.noise
        solutions = {}
        for output, scale in kind.distinct.items():
            gain = (end[0, output] - base[output]) / scale.unit
            floor = np.hypot(
                scale.rounding, 0 if noise is None else noise[output] / scale.unit / live.shape[1]
            )
            solutions[output] = _solve_output(
                pool, live, *next(fitted), gain, scale.spread, scale.rounding, floor
            )
        each = [solutions[leader] for leader in kind.leaders.tolist()]
        values = np.column_stack([one.values for one in each]) * kind.factors
        std = np.column_stack([one.std for one in each]) * np.abs(kind.factors)
        draws = np.stack([one.error_draws for one in each], axis=-1) * kind.factors
        values += (end[0] - base - values.sum(0)) * _shares_of(std**2)
        fits = list(
            map(StratifiedFit, [one.structure for one in each], kind.factors.tolist(), values.T)
        )
        answers.append(Answer(values, std, base, ROUTE, fits, own, None, error_draws=draws))
    return answers


def _shares_of(variances: Floats) -> Floats:
    variances = variances + ~variances.any(0)
    return variances / variances.sum(0)


def _solve_output(
    pool: _Pool,
    live: Masks,
    lines: Lines,
    even: Floats,
    totals: Floats,
    gain: float,
    spread: float,
    rounding: float,
    floor: float,
) -> _Solution:
    """`totals` is what each pair's own game gains from empty to full, and `gain` their true mean.

    A player that equals a background row is worth exactly nothing against it. So what the line
    gives it there is taken back, and the residuals are shared among the `live` players only.
    """
    design, (count, width) = pool.design, live.shape
    present, weights = design.present, design.weights.astype(np.float32)
    coefficients = lines.coefficients.astype(np.float32)
    slopes = np.einsum("knp,kp->np", pool.regression.covariates, coefficients)
    ones = np.ones(width, np.float32)
    slopes += ((totals - slopes @ ones) / width).astype(np.float32)[:, None]
    mean_slopes = lines.coefficients[0] + (gain - lines.coefficients[0].sum()) / width

    is_live, joined = live.astype(np.float32), (live & present).astype(np.float32)
    idle = slopes * ~live
    n_live, n_joined, returned = np.maximum(is_live @ ones, 1), joined @ ones, idle @ ones
    fractions, splits = n_joined / n_live, n_joined * (n_live - n_joined)
    gains = (splits > 0) * chance_ratios(width, n_live) * n_live / np.maximum(splits, 1) * weights
    moved = np.einsum("np,np->n", idle, present, dtype=np.float32) - fractions * returned
    idle *= weights[:, None]
    shared = returned / n_live * weights

    pulls = gains * (lines.residuals + moved)
    values = mean_slopes + pulls.astype(np.float32) @ joined - np.ones(count, np.float32) @ idle
    values += (shared - pulls * fractions).astype(np.float32) @ is_live
    pulls = (gains * (lines.held_out + moved)).astype(np.float32)
    errors = joined * pulls[:, None] + is_live * (shared - pulls * fractions)[:, None] - idle

    variances = np.einsum("np,np->p", errors, errors).astype(float)
    if pool.is_sample:
        variances = np.maximum(variances, _sampling_variances(pool, errors, slopes))
    unseen = np.hypot(_UNSEEN_EVENT * spread / count, floor)
    std = np.hypot(np.sqrt(variances), unseen)
    usable = count // ERROR_DRAWS * ERROR_DRAWS
    draws = errors[:usable].reshape(-1, ERROR_DRAWS, width).sum(0).T

    relevance = np.einsum("np,np,np->p", slopes, slopes, is_live).astype(float) / count
    repeats = count / len(pool.shares) * pool.is_sample
    data = PairData(
        design, np.packbits(live), pool.covariates_for_pairs, coefficients[:3], mean_slopes, repeats
    )
    block = design.block(lines.residuals + lines.trends, even)
    no_terms = SparseStrata.none(*pool.frame.live.shape)
    structure = Structure(
        pool.frame, no_terms, [block], relevance, rounding, 0.0, unseen, data.estimate
    )
    return _Solution(values, std, with_length(draws, std), structure)


def _sampling_variances(pool: _Pool, errors: Floats, slopes: Floats) -> Floats:
    """If the rows are a sample, each is one cluster, and a jump may fall between two of them."""
    by_row = [np.bincount(pool.design.rows, own) for own in errors.T]
    return np.square(by_row).sum(1) + (np.ptp(slopes, axis=0) / len(pool.shares)) ** 2 / 4
