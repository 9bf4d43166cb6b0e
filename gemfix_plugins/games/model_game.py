"""The one game of a model and an imputer, which every host plays."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.caching import unlocked_cached_property
from gemfix_plugins.games import checks
from gemfix_plugins.games.agreement import agree
from gemfix_plugins.games.base import Game, require_room
from gemfix_plugins.games.coalitions import are_full, distinct_inputs, probe_coalitions
from gemfix_plugins.games.imputer import Imputer
from gemfix_plugins.games.memory import OnBatch, keys_of
from gemfix_plugins.games.model import Model
from gemfix_plugins.games.neighbours import touching
from gemfix_plugins.games.outputs import Link
from gemfix_plugins.games.sample import ERROR_DRAWS, Sample
from gemfix_plugins.games.strata import DrawStrata
from gemfix_plugins.progress import Shares
from gemfix_plugins.results import Context

PROBED_DRAWS = 128
_CELLS_AT_ONCE = 2**23
_ROWS_PER_PROBE_COPY = 4096  # light dropout may spare a narrow row, which is also cheap to repeat


class ModelGame(Game):
    """The link of the model's mean output over an imputer's draws.

    The model is first called, and checked, when anything needs its `behaviour`.

    Parameters
    ----------
    example, untouched
        What the imputer gets, and the same as the model takes it, in a batch of one.
    names, players
        The players, and the one that each of the imputer's features belongs to, if they differ.
    draws, sample
        The draws to use, if not all; or a sample of them, with its corrections.
    context
        Any of the background's description, notes and one-off rows that the adapter knows.
    like
        A game of the same model and draws. If its probes find nothing, this one needs none.
    sampler, table
        What `propose` and `tabulate` return.
    """

    def __init__(
        self,
        model: Model,
        imputer: Imputer,
        example: Any,
        untouched: Any,
        names: Sequence[object],
        *,
        players: Indices | None = None,
        link: Link | None = None,
        draws: Indices | None = None,
        sample: Sample | None = None,
        context: Context | None = None,
        like: "ModelGame | None" = None,
        sampler: Callable[[int, int], Masks] | None = None,
        table: Callable[[], Any] | None = None,
    ) -> None:
        context = context or Context(background=imputer.description)
        super().__init__(len(names), names=names, context=context, link=link)
        self.model, self.imputer, self.example, self.untouched = model, imputer, example, untouched
        self.players, self._like, self._sampler, self._table = players, like, sampler, table
        # A user's own sampler may know that only the ends are sure to be valid inputs.
        self._most_probes = 2 if sampler else None
        if model.own_checks and model.own_checks.batches_agree:
            self._most_probes = 0
        self._use(np.arange(imputer.n_draws) if draws is None else draws, sample)
        self._inputs_per_evaluation = len(self.draws)

    def _use(self, draws: Indices, sample: Sample | None) -> None:
        """Set the draws, and with them which players can change anything."""
        self.draws, self.sample = sample.draws if sample else draws, sample
        given = self.imputer.weights
        own = np.ones(len(self.draws)) if given is None else np.asarray(given, float)[self.draws]
        self.weights = sample.weights if sample else own
        players = np.arange(self.n_players) if self.players is None else self.players
        differs = self.imputer.differs(self.example, self.draws)
        differs = np.ones((len(self.draws), players.size), bool) if differs is None else differs
        rows, features = np.nonzero(differs.reshape(len(self.draws), -1))
        differing = players.ravel()[features]
        self.active = np.bincount(differing, minlength=self.n_players) > 0
        if sample:
            self.active |= sample.effects.any((0, 2))
        # Each feature's place among the active players. The others point just past them.
        places = np.where(self.active, self.active.cumsum() - 1, self.active.sum())
        self._places = places[players]
        self.differs = np.zeros((len(self.draws), int(self.active.sum())), bool)
        self.differs[rows, places[differing]] = True

    @unlocked_cached_property
    def behaviour(self) -> checks.Behaviour:
        found = checks.predict_alone(self.model, self.untouched)
        # One draw shows too little of the model to vouch for other examples.
        if self._like and len(self.draws) > 1 and self._like.behaviour.is_regular:
            return found
        found = self._probe(found)
        if own := self.model.own_checks:
            found = replace(found, n_inputs=found.n_inputs + own.n_inputs)
            if own.rounding is not None:
                found = replace(found, rounding=found.model.keep(own.rounding[None])[0])
        return found

    @property
    def context(self) -> Context:
        found, own = self.behaviour, self._context
        spent = (found.n_inputs + self._n_witnesses) * self.imputer.rows_per_input
        return replace(
            found.model.context,
            background=own.background,
            notes=tuple(dict.fromkeys(found.model.known.notes + own.notes + found.notes)),
            setup_rows=own.setup_rows + spent,
        )

    @context.setter
    def context(self, context: Context) -> None:
        self._context = context

    @property
    def noise(self) -> Floats | None:  # type: ignore[override]
        found = self.behaviour
        if found.repeats is not None:
            noise = self.link(found.repeats).std(1, ddof=1).max(0)
        elif found.rounding is not None:
            noise = found.rounding * self.link.slope(found.prediction.ravel())
        else:
            return None
        return noise * np.linalg.norm(self.weights / self.weights.sum())

    @property
    def neighbours(self) -> Indices | None:
        if self._touching is None:
            return None
        return (self.active.cumsum() - 1)[self._touching[self.active[self._touching].all(1)]]

    @unlocked_cached_property
    def _touching(self) -> Indices | None:
        players = np.arange(self.n_players) if self.players is None else self.players
        layout = self.imputer.layout(self.example, players)
        return None if layout is None else touching(layout)

    def has_output_axis(self, n_outputs: int) -> bool:
        return self.behaviour.prediction.ndim == 2

    def evaluate(self, coalitions: Masks) -> Floats:
        return self.with_errors(coalitions)[0]

    __call__ = evaluate

    def with_errors(self, coalitions: Masks) -> tuple[Floats, Floats | None]:
        self.require_room(len(coalitions))
        coalitions, found = np.asarray(coalitions, bool), []
        if self.memory:
            self.memory.note_coalitions(coalitions)
        for batch in self.batches(coalitions):
            outputs = self.by_draw(batch.compress(self.active, 1)[:, None])
            if self.sample:
                found.append(self.sample.mean(outputs, ~batch, self.link))
            else:
                found.append((self.link(np.average(outputs, 1, self.weights)), None))
        values, errors = zip(*found, strict=True)
        return np.concatenate(values), None if errors[0] is None else np.concatenate(errors)

    def require_room(self, evaluations: int) -> None:
        groups = ERROR_DRAWS if self.sample else 1
        require_room(evaluations * groups, self.behaviour.prediction.size)

    def batches(self, coalitions: Masks) -> list[Masks]:
        """As many at a time as leave room for each draw's outputs."""
        cells = max(coalitions[0].size // 4, 8 * len(self.draws) * self.behaviour.prediction.size)
        size = max(_CELLS_AT_ONCE // cells, 1)
        return np.split(coalitions, range(size, len(coalitions), size))

    def by_draw(self, coalitions: Masks) -> Floats:
        """From ``(n, strata, active players)`` to ``(n, draws, outputs)``, before the link.

        The draws take the strata in turn. An input that repeats reaches the model once.
        """
        found, (count, n_strata, width) = self.behaviour, coalitions.shape
        flat, n_draws = coalitions.reshape(count * n_strata, width), len(self.draws)
        is_random = found.repeats is not None
        needed = places = np.arange(count * n_draws)
        if not is_random:
            needed, places = distinct_inputs(coalitions, self.differs)
        draws = np.tile(np.arange(n_draws), count)[needed]
        masks = np.add.outer(np.arange(count) * n_strata, np.arange(n_draws) % n_strata).ravel()[
            needed
        ]

        # The full coalition is the example itself. One copy goes along anyway, to show
        # whether a real batch changes the answer.
        is_full = are_full(flat)[masks] & (not is_random)
        witness = np.flatnonzero(is_full)[: self._n_witnesses]
        is_asked = ~is_full
        is_asked[witness] = True
        asked = np.flatnonzero(is_asked)
        if self.imputer.pads:
            asked = asked[np.argsort(-flat.sum(1)[masks[asked]], kind="stable")]
        prediction = found.prediction.reshape(1, -1)
        outputs = np.repeat(prediction, len(masks), axis=0)
        progress = Shares(self.on_progress, count * n_draws / self._inputs_per_evaluation)
        if len(asked):
            outputs[asked] = self._recall_or_predict(flat, masks[asked], draws[asked], progress)
        progress.finish()
        if len(witness) and not agree(
            outputs[witness], prediction, among=outputs[:: 1 + len(masks) // 256], noise=found.noise
        ):
            raise checks.BatchDependenceError(f"The model {checks.DEPENDS_ON_BATCH}.")
        outputs[witness] = prediction
        return outputs.take(places, 0).reshape(count, n_draws, -1)

    def ask(self, model: Model, coalitions: Masks, draws: Indices) -> Floats:
        """Fresh outputs for coalitions of the active players, each with a draw of the imputer."""
        return self._predict(model, coalitions, np.arange(len(draws)), draws)

    def unbatched(self) -> Self:
        """After a `BatchDependenceError`: the same game, probed, with one input per call."""
        game, found = copy.copy(self), self._probe(self.behaviour)
        if found.is_regular or found.rounding is not None:
            found = checks.one_at_a_time(found, checks.DEPENDS_ON_BATCH, self.imputer)
        game.behaviour = found
        return game

    def split(self, count: int) -> Sequence[tuple[float, Game]]:
        if self.link.function is not None or len(self.draws) == 1:  # a link of a mean is no mean
            return [(1.0, self)]
        return DrawStrata(self, min(count, len(self.draws)))

    def using(self, draws: Indices, sample: Sample | None) -> Self:
        """The same game on other draws, without checking the model again."""
        game = copy.copy(self)
        game.behaviour = self.behaviour
        game._use(draws, sample)
        return game

    def among(self, rows: Indices) -> Self:
        """The same game on some of its draws."""
        return self.using(self.draws[rows], self.sample and self.sample.take(rows))

    def from_wider_sample(self) -> tuple[int, Game] | None:
        if not (self.sample and (wider := self.sample.wider)):
            return None
        return -(-len(wider.draws) // len(self.draws)), self.using(wider.draws, wider)

    def gaps(self) -> Floats:
        """``(draws, active players)``: how far each draw is from the example, in standard units."""
        places, by_player = self._places.ravel(), np.zeros(self.differs.shape[::-1])
        features = np.flatnonzero(places < len(by_player))
        if (gaps := self.imputer.gaps(self.example, self.draws, features)) is not None:
            np.add.at(by_player, places[features], _standardised(gaps).T)
        return by_player.T

    def propose(self, count: int, rng: np.random.Generator) -> Masks | None:
        return self._sampler(count, int(rng.integers(2**31))) if self._sampler else None

    def tabulate(self) -> Any:
        return self._table() if self._table else None

    @property
    def is_probed(self) -> bool:
        return self._most_probes != 0

    @property
    def _n_witnesses(self) -> int:
        return int(self.is_probed and self.behaviour.model.rows_per_call != 1)

    def _impute(self, coalitions: Masks, draws: Indices) -> Any:
        if self.players is not None or not self.active.all():
            coalitions = np.c_[coalitions, np.ones(len(coalitions), bool)].take(self._places, 1)
        return self.imputer.impute(self.example, coalitions, draws)

    def _recall_or_predict(
        self, coalitions: Masks, masks: Indices, draws: Indices, progress: Shares
    ) -> Floats:
        found, memory, own = self.behaviour, self.memory, self.draws[draws]

        def predict(missing: Indices | slice, keep: OnBatch | None = None) -> Floats:
            def on_batch(rows: slice, outputs: Floats) -> None:
                if keep:
                    keep(rows, outputs.reshape(len(outputs), -1))
                progress.add(len(outputs) / len(masks))

            progress.add(1 - len(masks[missing]) / len(masks))
            return self._predict(found.model, coalitions, masks[missing], own[missing], on_batch)

        # A wider sample of the background may bring in players that the keys have no bits for.
        if memory is None or (self.active > memory.active).any():
            return predict(slice(None))
        # An input is the same whether or not a player that equals the draw is absent.
        columns = self.active[memory.active]
        absent = _packed(~coalitions, columns)[masks] & _packed(self.differs, columns)[draws]
        is_random = found.repeats is not None
        return memory.outputs.fill(keys_of(absent, own), predict, is_random=is_random)

    def _predict(
        self,
        model: Model,
        coalitions: Masks,
        masks: Indices,
        draws: Indices,
        on_batch: OnBatch | None = None,
    ) -> Floats:
        def inputs(rows: slice) -> Any:
            return self._impute(coalitions.take(masks[rows], 0), draws[rows])

        def describe(row: int) -> str:
            in_words = self.imputer.describe(inputs(slice(row, row + 1)))
            return in_words or self.describe(self.widen(coalitions[masks[row]]))

        size = self.imputer.rows_per_call(self.example)
        return model.predict(inputs, len(masks), size, describe, on_batch).reshape(len(masks), -1)

    def _probe(self, found: checks.Behaviour) -> checks.Behaviour:
        coalitions = probe_coalitions(self.differs.shape[1])[: self._most_probes]
        if not len(coalitions):
            return found
        count, last = len(coalitions), len(self.draws) - 1
        n_rows = min(len(self.draws), PROBED_DRAWS) if last and count > 1 else 0
        masks = np.r_[np.arange(count), np.ones(n_rows, np.intp)]
        draws = np.r_[np.linspace(0, last, count), np.linspace(0, last, n_rows)].round().astype(int)

        def ask(model: Model, probes: Indices) -> Floats:
            return self._predict(model, coalitions, masks[probes], self.draws[draws[probes]])

        copies = max(self.imputer.rows_per_call(self.example) // _ROWS_PER_PROBE_COPY, 1)
        return checks.probe(found, ask, checks.Probes(count, copies, n_rows), self.imputer)


def _packed(bits: Masks, columns: Masks) -> np.ndarray:
    """`bits` in some `columns` and zeros in the others, eight to a byte."""
    if not columns.all():
        bits, given = np.zeros((len(bits), len(columns)), bool), bits
        bits[:, columns] = given
    return np.packbits(bits, axis=1)


def _standardised(gaps: Floats) -> Floats:
    """Each column with a mean square of one. Infinite, missing and equal cells have no gap."""
    gaps = np.where(np.isfinite(gaps), gaps, 0)
    lengths = np.hypot.reduce(gaps)
    return gaps / np.where(lengths > 0, lengths, 1) * np.sqrt(len(gaps))
