"""One output's fitted game. Its values are known; pairs, terms and the rest come on first use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix.listing import members
from gemfix_plugins.gemfix.stratified import candidates, closed_form, tuning
from gemfix_plugins.gemfix.stratified.errors import fit_errors
from gemfix_plugins.gemfix.stratified.exact import SparseStrata
from gemfix_plugins.gemfix.stratified.mobius import Players, estimate_mobius, posterior_mobius
from gemfix_plugins.gemfix.stratified.pairs import (
    Pairs,
    estimate_pairs,
    sampling_variance,
)
from gemfix_plugins.gemfix.stratified.sample import Block, SamplingFrame
from gemfix_plugins.gemfix.tuning import SIGNIFICANCE
from gemfix_plugins.results import Term
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum, Part
from gemfix_plugins.results.errors import FitErrors
from gemfix_plugins.results.quadrature import Index
from gemfix_plugins.results.strata_sum import StrataSum

_NEGLIGIBLE = 1e-12
_EXTREMES_INFLATION = 1.5  # the corrections of the pairs move single players too


@dataclass(frozen=True, eq=False)
class Structure:
    """The interactions of a game in a unit of its own, which outputs may share.

    Attributes
    ----------
    sparse, evaluated
        The strata that a few terms give exactly, and the evaluations of the others, less a line.
    relevance
        Each player's mean squared Shapley value over the strata.
    rounding
        What rounding alone may leave in a value.
    noise
        The standard deviation of one of the whole game's values, if the model answers at random.
    unseen
        The standard error from events that no evaluation has met.
    pair_estimator
        For pooled strata: from the blocks and the relevance, the pairs and less noisy blocks.
    """

    frame: SamplingFrame
    sparse: SparseStrata
    evaluated: list[Block]
    relevance: Floats
    rounding: float
    noise: float
    unseen: float
    pair_estimator: Callable[[list[Block], Floats], tuple[Pairs, list[Block]]] | None = None

    @cached_property
    def _pairs_and_blocks(self) -> tuple[Pairs, list[Block]]:
        if self.pair_estimator:
            return self.pair_estimator(self.evaluated, self.relevance)
        return estimate_pairs(self.evaluated, self.frame, self.relevance), self.evaluated

    @property
    def _estimated(self) -> Pairs:
        return self._pairs_and_blocks[0]

    @property
    def blocks(self) -> list[Block]:
        return self._pairs_and_blocks[1]

    @cached_property
    def _strata(self) -> tuple[StrataSum, ...]:
        """The strata's posterior means, which shrink them all alike."""
        return tuple(closed_form.posterior_part(block, self.frame) for block in self.blocks)

    @cached_property
    def _posterior(self) -> ClosedForm:
        return ClosedForm(len(self.relevance), self._strata)

    @cached_property
    def pairs(self) -> Floats:
        pairs = self._estimated.values
        if (room := tuning.CORRECTED_CELLS // len(pairs)) < pairs.size // 2:
            # A file cannot hold a correction for every pair, so the smallest are not made.
            fitted = self._posterior.pairs()
            gaps = np.abs(pairs - fitted)
            pairs = np.where(gaps > np.partition(gaps, -2 * room, None)[-2 * room], pairs, fitted)
        upper = np.triu(pairs + self._sparse_game.pairs(), 1)
        return upper + upper.T

    @cached_property
    def terms(self) -> list[Term]:
        sets, frame = self._candidates(), self.frame
        if not sets:
            return []
        by_stratum, variances = estimate_mobius(self._sampled, frame, sets)
        by_stratum += posterior_mobius(self._enumerated, frame, sets)
        by_stratum += self.sparse.of(sets)
        means = frame.weights @ by_stratum
        std = np.hypot(np.sqrt(variances + self.unseen**2), frame.sampling_error(by_stratum))
        rounding = [candidates.rounding_in_term(self.rounding, len(players)) for players in sets]
        terms = map(Term, sets, means.tolist(), std.tolist())
        return list(compress(terms, np.abs(means) > SIGNIFICANCE * std + rounding))

    @cached_property
    def errors(self) -> FitErrors:
        (values, noise, left, kept, took), frame = self._estimated, self.frame
        sampling = sampling_variance(self.blocks, frame, self.sparse)
        # The scatter between strata holds their estimates' noise too, which is counted already.
        passed_on = kept**2 * np.maximum(sampling - frame.unsampled.mean() * noise, 0)
        passed_on += (self.rounding**2 + self.unseen**2) * (kept > 0)
        for block in self._enumerated:
            gain = np.square(block.design.table(2, "shapley")).mean(1).sum() / 2
            passed_on += self.noise**2 * gain * frame.weights[block.strata].sum() * (kept > 0)
        design = max((b.design for b in self._sampled), key=lambda d: d.width, default=None)
        missed = left + (values - self._posterior.pairs()) ** 2
        # What is not corrected, since a file could not hold it.
        left = left + (self.pairs - values - self._sparse_game.pairs()) ** 2 * (kept > 0)
        errors = fit_errors(left + passed_on, passed_on, missed, design)
        errors = replace(errors, noise=_noise_at_extremes(self.blocks, errors.coalitions))
        return replace(errors, shrunk_by=took, unshrunk=np.sqrt(noise + passed_on))

    def parts(self, scale: float, values: Floats) -> tuple[Part, ...]:
        """The game times `scale`, with the main effects that give it these Shapley values."""
        terms, own_values = self._terms_beside_posterior
        main_effects = MobiusSum(np.eye(len(values), dtype=bool), values - scale * own_values)
        strata = (replace(part, scale=scale) for part in self._strata)
        return MobiusSum(terms.terms, scale * terms.weights), main_effects, *strata

    @cached_property
    def _terms_beside_posterior(self) -> tuple[MobiusSum, Floats]:
        """What gives the posterior the fit's own terms and pairs, and the sum's values."""
        posterior, sparse = self._posterior, self._sparse_game
        listed = [term.players for term in self.terms]
        fitted = self.frame.weights @ self.sparse.of(listed) + posterior.indices(listed, "mobius")
        corrections = closed_form.corrections(
            listed,
            [term.value for term in self.terms] - fitted,
            self.pairs - posterior.pairs() - sparse.pairs(),
            self.relevance,
            _NEGLIGIBLE,
        )
        terms = MobiusSum(
            np.vstack([sparse.terms, corrections.terms]), np.r_[sparse.weights, corrections.weights]
        )
        return terms, terms.shapley() + posterior.extend(np.zeros((1, 0), int), "shapley")[0]

    @property
    def _sampled(self) -> list[Block]:
        return [block for block in self.blocks if not block.design.complete]

    @property
    def _enumerated(self) -> list[Block]:
        return [block for block in self.blocks if block.design.complete]

    @property
    def _sparse_game(self) -> MobiusSum:
        return MobiusSum(self.sparse.terms, self.frame.weights @ self.sparse.weights)

    def _candidates(self) -> list[Players]:
        game = self._sparse_game
        exact = map(members, game.terms[np.argsort(-np.abs(game.weights))])
        sets = [players for players in exact if len(players) > 1]
        few = tuning.FITTED_TERMS if self._sampled else tuning.FEW_TERMS
        for block in self._enumerated:
            sets += candidates.from_enumeration(block, self.frame, self.rounding, few)
        if self._sampled:
            sets = sets[: tuning.FITTED_TERMS]
            pairs = candidates.strongest_pairs(self.pairs, self.rounding)
            sets += candidates.extensions(self._sampled, self.frame, pairs, self.relevance)
        return list(dict.fromkeys(sets))


@dataclass(frozen=True, eq=False)
class StratifiedFit:
    """A `Fit` that is its own game: `structure` times `scale`, with these Shapley `values`."""

    structure: Structure
    scale: float
    values: Floats

    @property
    def game(self) -> Self:
        return self

    @property
    def n_players(self) -> int:
        return len(self.values)

    @property
    def terms(self) -> list[Term]:
        return [
            Term(players, self.scale * value, abs(self.scale) * std)
            for players, value, std in self.structure.terms
        ]

    @property
    def errors(self) -> FitErrors:
        errors = self.structure.errors
        shrunk_by = errors.shrunk_by if self.scale > 0 else -errors.shrunk_by
        return replace(errors, unit=abs(self.scale), shrunk_by=shrunk_by)

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.structure.parts(self.scale, self.values)

    def pairs(self) -> Floats:
        return self.scale * self.structure.pairs

    def index(self, players: Sequence[int], index: Index) -> float:
        if index == "shapley" and len(players) == 1:
            return float(self.values[players[0]])
        if index == "shapley" and len(players) == 2:
            return float(self.scale * self.structure.pairs[tuple(players)])
        return self._closed_form.index(players, index)

    @cached_property
    def _closed_form(self) -> ClosedForm:
        return ClosedForm(self.n_players, self.parts)


def _noise_at_extremes(blocks: list[Block], coalitions: Masks) -> Floats:
    """Pooled groups hold every player alone, but on few background rows: so with this error."""
    if not (blocks and (block := blocks[0]).noise):
        return np.zeros(0)
    width = block.pairs.shape[1]
    is_extreme = np.isin(block.pairs.sum(1), (1, width - 1))
    squares = np.square(block.odd[:, is_extreme]) + np.square(block.even[:, is_extreme])
    error = float(squares.mean() * width / squares.size) ** 0.5 if squares.size else 0.0
    return np.where(np.isin(coalitions.sum(1), (1, width - 1)), _EXTREMES_INFLATION * error, 0.0)
