"""One output's fitted game. Its values are known; pairs, terms and the rest come on first use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from math import comb
from typing import Self

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.listing import members
from gemfix_plugins.gemfix.stratified import candidates, closed_form, tuning
from gemfix_plugins.gemfix.stratified.errors import fit_errors
from gemfix_plugins.gemfix.stratified.exact import SparseStrata
from gemfix_plugins.gemfix.stratified.mobius import Players, estimate_mobius, posterior_mobius
from gemfix_plugins.gemfix.stratified.pairs import (
    Pairs,
    estimate_pairs,
    posterior_pairs,
    sampling_variance,
)
from gemfix_plugins.gemfix.stratified.sample import Block, Population
from gemfix_plugins.gemfix.tuning import SIGNIFICANCE
from gemfix_plugins.results import Term
from gemfix_plugins.results.closed_form import ClosedForm, Index, MobiusSum, Part
from gemfix_plugins.results.errors import FitErrors

_NEGLIGIBLE = 1e-12


@dataclass(frozen=True, eq=False)
class Structure:
    """The interactions of a game in a unit of its own, which outputs may share.

    Attributes
    ----------
    sparse, blocks
        The strata that a few terms give exactly, and the evaluations of the others, less a line.
    relevance
        Each player's mean squared Shapley value over the strata.
    rounding
        What rounding alone may leave in a value.
    noise
        The standard deviation of one of the whole game's values, if the model answers at random.
    """

    population: Population
    sparse: SparseStrata
    blocks: list[Block]
    relevance: Floats
    rounding: float
    noise: float

    @cached_property
    def _estimated(self) -> Pairs:
        return estimate_pairs(self.blocks, self.population, self.relevance)

    @cached_property
    def pairs(self) -> Floats:
        pairs = self._estimated.values
        if (room := tuning.CORRECTED_CELLS // len(pairs)) < pairs.size // 2:
            # A file cannot hold a correction for every pair, so the smallest are not made.
            fitted = posterior_pairs(self.blocks, self.population)
            gaps = np.abs(pairs - fitted)
            pairs = np.where(gaps > np.partition(gaps, -2 * room, None)[-2 * room], pairs, fitted)
        upper = np.triu(pairs + self._sparse_game.pairs(), 1)
        return upper + upper.T

    @cached_property
    def terms(self) -> list[Term]:
        sets, population = self._candidates(), self.population
        if not sets:
            return []
        by_stratum, variances = estimate_mobius(self._sampled, population, sets)
        by_stratum += posterior_mobius(self._enumerated, population, sets)
        by_stratum += self.sparse.of(sets)
        means = population.weights @ by_stratum
        std = np.hypot(np.sqrt(variances), population.sampling_error(by_stratum))
        rounding = [candidates.rounding_in_term(self.rounding, len(players)) for players in sets]
        terms = map(Term, sets, means.tolist(), std.tolist())
        return list(compress(terms, np.abs(means) > SIGNIFICANCE * std + rounding))

    @cached_property
    def errors(self) -> FitErrors:
        (values, noise, kept, took), population = self._estimated, self.population
        sampling = sampling_variance(self.blocks, population, self.sparse)
        # The scatter between strata holds their estimates' noise too, which is counted already.
        passed_on = kept**2 * np.maximum(sampling - population.unsampled.mean() * noise, 0)
        passed_on += self.rounding**2 * (kept > 0)
        for block in self._enumerated:
            gain = np.square(block.design.table(2, "shapley")).mean(1).sum() / 2
            passed_on += self.noise**2 * gain * population.weights[block.strata].sum() * (kept > 0)
        design = max((b.design for b in self._sampled), key=lambda d: d.width, default=None)
        scarcity = comb(design.width, 2) / design.count if design else 0
        left = np.interp(scarcity, (0, 1), tuning.PAIR_INFLATION) * kept * noise
        missed = left + (values - posterior_pairs(self.blocks, population)) ** 2
        # What is not corrected, since a file could not hold it.
        left += (self.pairs - values - self._sparse_game.pairs()) ** 2 * (kept > 0)
        errors = fit_errors(left + passed_on, passed_on, missed, design)
        return replace(errors, shrunk_by=took, unshrunk=np.sqrt(noise + passed_on))

    def parts(self, scale: float, values: Floats) -> Iterator[Part]:
        """The game times `scale`, with the main effects that give it these Shapley values."""
        blocks, population, sparse = self.blocks, self.population, self._sparse_game
        listed = [term.players for term in self.terms]
        fitted = posterior_mobius(blocks, population, listed) + self.sparse.of(listed)
        corrections = closed_form.corrections(
            listed,
            [term.value for term in self.terms] - population.weights @ fitted,
            self.pairs - posterior_pairs(blocks, population) - sparse.pairs(),
            self.relevance,
            _NEGLIGIBLE,
        )
        so_far = closed_form.posterior_values(blocks, population)
        for game in (sparse, corrections):
            so_far += game.shapley()
            yield MobiusSum(game.terms, scale * game.weights)
        yield MobiusSum(np.eye(len(values), dtype=bool), values - scale * so_far)
        for block in blocks:
            yield from closed_form.posterior_parts(block, population, scale)

    @property
    def _sampled(self) -> list[Block]:
        return [block for block in self.blocks if not block.design.complete]

    @property
    def _enumerated(self) -> list[Block]:
        return [block for block in self.blocks if block.design.complete]

    @property
    def _sparse_game(self) -> MobiusSum:
        return MobiusSum(self.sparse.terms, self.population.weights @ self.sparse.weights)

    def _candidates(self) -> list[Players]:
        game = self._sparse_game
        exact = map(members, game.terms[np.argsort(-np.abs(game.weights))])
        sets = [players for players in exact if len(players) > 1]
        few = tuning.FITTED_TERMS if self._sampled else tuning.FEW_TERMS
        for block in self._enumerated:
            sets += candidates.from_enumeration(block, self.population, self.rounding, few)
        if self._sampled:
            sets = sets[: tuning.FITTED_TERMS]
            pairs = candidates.strongest_pairs(self.pairs, self.rounding)
            sets += candidates.extensions(self._sampled, self.population, pairs, self.relevance)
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
        """Far larger than the fit, so they are not kept."""
        return tuple(self.structure.parts(self.scale, self.values))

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
