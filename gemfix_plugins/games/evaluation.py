"""Evaluate coalitions for any number of games. Those that can share the model's calls do."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any

import numpy as np

from gemfix_plugins.agreement import agree
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.checks import DEPENDS_ON_BATCH, BatchDependenceError
from gemfix_plugins.games.coalitions import are_full, distinct_inputs
from gemfix_plugins.progress import Shares
from gemfix_plugins.store import Keys, keys_of

if TYPE_CHECKING:
    from gemfix_plugins.games.model_game import ModelGame

_OUTPUTS_FOR_SCALE = 256


def outputs_by_draw(games: Sequence[ModelGame], coalitions: Sequence[Masks]) -> list[Floats]:
    """For each game, from ``(n, strata, active players)`` to ``(n, draws, outputs)``.

    The draws take the strata in turn. The model is not asked for an input that repeats, nor for
    one that the store has.
    """
    requests = list(map(_Request, games, coalitions))
    alike: dict[Hashable, list[list[_Request]]] = {}
    for request in requests:
        if len(request.missing):
            # Whole requests share a batch, since joining pieces would copy every input again.
            batches = alike.setdefault(request.company, [[]])
            n_inputs = sum(len(other.missing) for other in [*batches[-1], request])
            if batches[-1] and n_inputs > request.batch_size:
                batches.append([])
            batches[-1].append(request)
    for together in chain.from_iterable(alike.values()):
        _predict(together)
    return [request.finish() for request in requests]


class _Request:
    """The distinct inputs that one game needs, and which of them are `missing` their outputs."""

    def __init__(self, game: ModelGame, coalitions: Masks) -> None:
        (count, n_strata, width), n_draws = coalitions.shape, len(game.draws)
        self.game, self._shape = game, (count, n_draws, -1)
        self._coalitions = coalitions.reshape(count * n_strata, width)
        is_random = game.behaviour.repeats is not None
        needed = self._places = np.arange(count * n_draws)
        if not is_random and n_strata < n_draws:  # a design of one's own has no repeats
            needed, self._places = distinct_inputs(coalitions, game.differs)
        masks = np.add.outer(np.arange(count) * n_strata, np.arange(n_draws) % n_strata)
        self._masks, self._draws = masks.ravel()[needed], np.tile(np.arange(n_draws), count)[needed]
        self._prediction = game.behaviour.prediction.reshape(1, -1)
        self._outputs = np.repeat(self._prediction, len(needed), axis=0)

        # The full coalition is the example itself. One copy goes along anyway, to show whether a
        # real batch changes the answer.
        is_asked = ~are_full(self._coalitions)[self._masks] | is_random
        self._witness = np.flatnonzero(~is_asked)[: game.n_witnesses]
        is_asked[self._witness] = True
        self.missing = asked = self._in_batch_order(np.flatnonzero(is_asked))
        if game.store_section:
            keys = self._keys(asked)
            unknown, outputs = game.store_section.recall(keys, is_random=is_random)
            self.missing, self._missing_keys = asked[unknown], keys[unknown]
            if outputs is not None:
                self._outputs[asked] = outputs
        self._progress = Shares(game.on_progress, count * n_draws / game.inputs_per_evaluation)
        self._share = 1 / max(len(asked), 1)
        self._progress.add(1 - len(self.missing) * self._share)

    @property
    def company(self) -> Hashable:
        """The same for requests whose inputs may go in one batch."""
        example, model = self.game.example, self.game.behaviour.model
        if example.shared.join is None:
            return id(self)
        return id(example.shared), id(model.function), model.outputs, model.rows_per_call

    @property
    def batch_size(self) -> int:
        example, model = self.game.example, self.game.behaviour.model
        return model.rows_per_call or example.imputer.rows_per_call(example.data)

    def inputs(self, rows: slice) -> Any:
        some = self.missing[rows]
        coalitions = self._coalitions.take(self._masks[some], 0)
        return self.game.mixer.inputs(coalitions, self.game.draws[self._draws[some]])

    def describe(self, row: int) -> str:
        at = self.missing[row]
        coalition, draw = self._coalitions[self._masks[at]], self.game.draws[self._draws[at]]
        return self.game.mixer.describe(coalition, draw)

    def keep(self, rows: slice, outputs: Floats) -> None:
        self._outputs[self.missing[rows]] = outputs = outputs.reshape(len(outputs), -1)
        if self.game.store_section:
            self.game.store_section.keep(self._missing_keys[rows], outputs)
        self._progress.add(len(outputs) * self._share)

    def finish(self) -> Floats:
        self._progress.finish()
        outputs, witness, noise = self._outputs, self._witness, self.game.behaviour.noise
        among = outputs[:: 1 + len(outputs) // _OUTPUTS_FOR_SCALE]
        if len(witness) and not agree(outputs[witness], self._prediction, among=among, noise=noise):
            raise BatchDependenceError(f"The model {DEPENDS_ON_BATCH}.")
        outputs[witness] = self._prediction
        return outputs.take(self._places, 0).reshape(self._shape)

    def _in_batch_order(self, asked: np.ndarray) -> np.ndarray:
        """Inputs that begin alike, or that a model would pad alike, go together."""
        if self.game.example.shares_prefixes:
            ranks = np.unique(self._coalitions, return_inverse=True, axis=0)[1].ravel()
            asked = asked[np.argsort(ranks[self._masks[asked]], kind="stable")]
        if self.game.example.imputer.pads:
            sizes = self._coalitions.sum(1)
            asked = asked[np.argsort(-sizes[self._masks[asked]], kind="stable")]
        return asked

    def _keys(self, asked: np.ndarray) -> Keys:
        """An input is the same whether or not a player that equals the draw is absent."""
        game, draws = self.game, self._draws[asked]
        absent = _packed(~self._coalitions, game.active, game.varying)[self._masks[asked]]
        absent &= _packed(game.differs, game.active, game.varying)[draws]
        return keys_of(absent, game.draws[draws])


def _predict(requests: list[_Request]) -> None:
    game, ends = requests[0].game, list(accumulate(len(request.missing) for request in requests))

    def spans(rows: slice) -> Iterator[tuple[_Request, slice]]:
        """The requests that have some of these rows of all, each with its own rows."""
        for request, end in zip(requests, ends, strict=True):
            start = end - len(request.missing)
            if start < rows.stop and rows.start < end:
                yield request, slice(max(rows.start - start, 0), min(rows.stop, end) - start)

    def inputs(rows: slice) -> Any:
        first, *others = (request.inputs(own) for request, own in spans(rows))
        join = game.example.shared.join
        return join([first, *others]) if join and others else first

    def describe(row: int) -> str:
        ((request, own),) = spans(slice(row, row + 1))
        return request.describe(own.start)

    def keep(rows: slice, outputs: Floats) -> None:
        for request, own in spans(rows):
            own_outputs, outputs = np.split(outputs, [own.stop - own.start])
            request.keep(own, own_outputs)

    game.behaviour.model.predict(inputs, ends[-1], requests[0].batch_size, describe, keep)


def _packed(bits: Masks, players: Masks, wanted: Masks) -> np.ndarray:
    """Bits of some `players` as those of the `wanted` ones, eight to a byte. Others are zero."""
    if not np.array_equal(players, wanted):
        bits, given = np.zeros((len(bits), wanted.sum()), bool), bits
        bits[:, players[wanted]] = given[:, wanted[players]]
    return np.packbits(bits, axis=1)
