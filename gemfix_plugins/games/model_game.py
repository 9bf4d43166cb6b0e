"""One example's view of a problem: the game of a model and an imputer, which every host plays."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.caching import unlocked_cached_property
from gemfix_plugins.games import checks
from gemfix_plugins.games.base import Game, require_room
from gemfix_plugins.games.coalitions import probe_coalitions
from gemfix_plugins.games.evaluation import outputs_by_draw
from gemfix_plugins.games.example import Example, Mixer
from gemfix_plugins.games.model import Model
from gemfix_plugins.games.neighbours import touching
from gemfix_plugins.games.sample import ERROR_DRAWS, Sample
from gemfix_plugins.games.strata import DrawStrata
from gemfix_plugins.results import Context

PROBED_DRAWS = 128
SAMPLED = ", estimated from a sample"
CELLS_AT_ONCE = 2**23
_ROWS_PER_PROBE_COPY = 4096  # light dropout may spare a narrow row, which is also cheap to repeat


class ModelGame(Game):
    """The link of the model's mean output over an imputer's draws. A `Problem` builds it.

    Attributes
    ----------
    behaviour
        What the checks have found out about the model on this example.
    population
        What is known of all the draws, if they are too many. The `seed` then draws a sample.
    draws, weights, sample
        The imputer's draws that are in use, their weights, and their corrections if they are few.
    inputs_per_evaluation
        The model inputs that one evaluation of a budget pays for.
    """

    def __init__(self, example: Example, behaviour: checks.Behaviour, seed: int = 0) -> None:
        super().__init__(len(example.names), names=example.names, link=example.link)
        self.example, self.behaviour, self.population = example, behaviour, example.population
        self._seed = seed
        draws = np.arange(example.imputer.n_draws) if example.draws is None else example.draws
        if self.population:
            self.active, sample = self.varying, self._sample(self.population.rows_per_evaluation)
            self._use(draws, sample)
        else:
            self._use(draws, example.sample)
            self.active = example.players_among(self._differing_cells)
        self.mixer, self.inputs_per_evaluation = Mixer(example, self.active), len(self.draws)

    def _sample(self, size: int) -> Sample | None:
        """None if all the draws fit, and they are all that there is."""
        assert self.population is not None
        if size >= len(self.population) and not self.population.is_sample:
            return None
        return self.population.sample(size, self._seed, self.link, self.varying)

    def _use(self, draws: Indices, sample: Sample | None) -> None:
        self.draws, self.sample = sample.draws if sample else draws, sample
        given = self.example.imputer.weights
        own = np.ones(len(self.draws)) if given is None else np.asarray(given, float)[self.draws]
        self.weights = sample.weights if sample else own
        for cached in ("_differing_cells", "differs"):
            vars(self).pop(cached, None)
        self._describe()

    @unlocked_cached_property
    def _differing_cells(self) -> Masks:
        return self.example.differs(self.draws)

    @unlocked_cached_property
    def differs(self) -> Masks:
        """``(draws, active players)``: where removal changes anything."""
        if len(self.draws) > (count := self.example.imputer.n_draws):  # so they repeat
            return self.mixer.by_player(self.example.differs(np.arange(count)))[self.draws]
        return self.mixer.by_player(self._differing_cells)

    def _describe(self) -> None:
        """Set the context and the noise, from the behaviour and the draws."""
        found, imputer = self.behaviour, self.example.imputer
        own = self.example.context or Context(background=imputer.description)
        self.context = replace(
            found.model.context,
            background=own.background + SAMPLED * bool(self.population and self.sample),
            notes=tuple(dict.fromkeys(found.model.known.notes + own.notes + found.notes)),
            setup_rows=own.setup_rows
            + (found.n_inputs + self.n_witnesses) * imputer.rows_per_input,
        )
        noise = None
        if found.repeats is not None:
            noise = self.link(found.repeats).std(1, ddof=1).max(0)
        elif found.rounding is not None:
            noise = found.rounding * self.link.slope(found.prediction.ravel())
        shares = self.weights / self.weights.sum()
        self.noise = None if noise is None else noise * np.linalg.norm(shares)

    def behaving(self, behaviour: checks.Behaviour) -> Self:
        game = copy.copy(self)
        game.behaviour = behaviour
        game._describe()
        return game

    def using(self, draws: Indices, sample: Sample | None = None) -> Self:
        """The same game on other draws, without checking the model again."""
        game = copy.copy(self)
        game._use(draws, sample)
        return game

    def among(self, rows: Indices) -> Self:
        """The same game on some of its draws."""
        return self.using(self.draws[rows], self.sample and self.sample.take(rows))

    @unlocked_cached_property
    def varying(self) -> Masks:
        """The players that the store's keys cover, which are the same for any draws."""
        return self.example.shared.varying(self.example)

    @property
    def neighbours(self) -> Indices | None:
        if self._touching is None:
            return None
        return (self.active.cumsum() - 1)[self._touching[self.active[self._touching].all(1)]]

    @unlocked_cached_property
    def _touching(self) -> Indices | None:
        layout = self.example.imputer.layout(self.example.data, self.example.feature_players)
        return None if layout is None else touching(layout)

    def has_output_axis(self, n_outputs: int) -> bool:
        return self.behaviour.prediction.ndim == 2

    def evaluate(self, coalitions: Masks) -> Floats:
        return self.with_errors(coalitions)[0]

    __call__ = evaluate

    def with_errors(self, coalitions: Masks) -> tuple[Floats, Floats | None]:
        self.require_room(len(coalitions))
        self._add_to_design(coalitions)
        found = [
            self.mean(batch, self.by_draw(batch.compress(self.active, 1)[:, None]))
            for batch in self.batches(np.asarray(coalitions, bool))
        ]
        values, errors = zip(*found, strict=True)
        return np.concatenate(values), None if errors[0] is None else np.concatenate(errors)

    def by_draw(self, coalitions: Masks) -> Floats:
        """From ``(n, strata, active players)`` to ``(n, draws, outputs)``, before the link."""
        return outputs_by_draw([self], [coalitions])[0]

    def mean(self, coalitions: Masks, outputs: Floats) -> tuple[Floats, Floats | None]:
        """From each draw's outputs to what `with_errors` gives."""
        if self.sample:
            return self.sample.mean(outputs, ~coalitions, self.link)
        return self.link(np.average(outputs, 1, self.weights)), None

    def require_room(self, evaluations: int) -> None:
        groups = ERROR_DRAWS if self.sample else 1
        require_room(evaluations * groups, self.behaviour.prediction.size)

    def count_cells(self, coalition: Masks) -> int:
        """About the bytes that one evaluation holds, for each draw's outputs above all."""
        return max(coalition.size // 4, 8 * len(self.draws) * self.behaviour.prediction.size)

    def batches(self, coalitions: Masks) -> list[Masks]:
        size = max(CELLS_AT_ONCE // self.count_cells(coalitions[0]), 1)
        return np.split(coalitions, range(size, len(coalitions), size))

    def split(self, count: int) -> Sequence[tuple[float, Game]]:
        if self.link.function is not None or len(self.draws) == 1:  # a link of a mean is no mean
            return [(1.0, self)]
        return DrawStrata(self, min(count, len(self.draws), self.example.most_strata or count))

    def from_wider_sample(self, cost: int) -> Self:
        """The game on `cost` times as many draws of its `population`, or on all if they fit."""
        assert self.population is not None
        sample = self._sample(cost * self.inputs_per_evaluation)
        return self.using(np.arange(len(self.population)), sample)

    def gaps(self) -> Floats:
        """``(draws, active players)``: how far each draw is from the example, in standard units."""
        places = self.mixer.places.ravel()
        by_player = np.zeros((int(self.active.sum()), len(self.draws)))
        features, example = np.flatnonzero(places < len(by_player)), self.example
        if (gaps := example.imputer.gaps(example.data, self.draws, features)) is not None:
            np.add.at(by_player, places[features], _standardised(gaps).T)
        return by_player.T

    def propose(self, count: int, rng: np.random.Generator) -> Masks | None:
        sampler = self.example.sampler
        return sampler(count, int(rng.integers(2**31))) if sampler else None

    def tabulate(self) -> Any:
        return self.example.shared.tabulate(
            self.example, self.store_section.store if self.store_section else None
        )

    @property
    def most_probes(self) -> int | None:
        example, own = self.example, self.example.model.own_checks
        if own and own.batches_agree:
            return 0
        # A user's own sampler may know that only the ends are sure to be valid inputs.
        return 2 if example.sampler and example.most_probes is None else example.most_probes

    @property
    def n_witnesses(self) -> int:
        return int(self.most_probes != 0 and self.behaviour.model.rows_per_call != 1)

    def probe(self, *, is_batch_unsafe: bool = False) -> checks.Behaviour:
        """The behaviour, once some imputed inputs have been compared alone and in a batch."""
        found, imputer = self.behaviour, self.example.imputer
        if len(coalitions := probe_coalitions(int(self.active.sum()))[: self.most_probes]):
            count, last = len(coalitions), len(self.draws) - 1
            n_rows = min(len(self.draws), PROBED_DRAWS) if last and count > 1 else 0
            masks = np.r_[np.arange(count), np.ones(n_rows, np.intp)]
            places = np.r_[np.linspace(0, last, count), np.linspace(0, last, n_rows)]
            draws = self.draws[places.round().astype(int)]

            def ask(model: Model, probes: Indices) -> Floats:
                return self.mixer.predict(model, coalitions[masks[probes]], draws[probes])

            copies = max(imputer.rows_per_call(self.example.data) // _ROWS_PER_PROBE_COPY, 1)
            found = checks.probe(found, ask, checks.Probes(count, copies, n_rows), imputer)
        if own := self.example.model.own_checks:
            found = replace(found, n_inputs=found.n_inputs + own.n_inputs)
            if own.rounding is not None:
                found = replace(found, rounding=found.model.keep(own.rounding[None])[0])
        if is_batch_unsafe and found.repeats is None and not found.notes:
            return checks.one_at_a_time(found, checks.DEPENDS_ON_BATCH, imputer)
        return found


def _standardised(gaps: Floats) -> Floats:
    """Each column with a mean square of one. Infinite, missing and equal cells have no gap."""
    gaps = np.where(np.isfinite(gaps), gaps, 0)
    lengths = np.hypot.reduce(gaps)
    return gaps / np.where(lengths > 0, lengths, 1) * np.sqrt(len(gaps))
