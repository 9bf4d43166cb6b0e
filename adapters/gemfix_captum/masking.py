"""The game of one example: the mean output with absent groups taken from each baseline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from gemfix_captum.arguments import Players, Tensors
from gemfix_captum.forward import Forward
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import Game
from gemfix_plugins.games.tabular import TableGames


@dataclass(frozen=True)
class Example:
    """What one game is about: usually one row, or a whole batch that gets one output.

    Each of `baselines` has a first axis for the set, and then broadcasts against its input.
    """

    forward: Forward
    inputs: Tensors
    baselines: Tensors
    players: Players

    @property
    def n_baselines(self) -> int:
        return len(self.baselines[0])

    def outputs(self, coalitions: Masks, per_call: int) -> Floats:
        """``(coalitions, baselines)`` or ``(coalitions, baselines, outputs)``."""
        keep = torch.tensor(coalitions)
        pairs = torch.arange(len(keep) * self.n_baselines).split(per_call)
        outputs = np.concatenate([self.forward(self._mix(keep, at), len(at)) for at in pairs])
        return outputs.reshape(len(keep), self.n_baselines, *outputs.shape[1:])

    def differing_players(self) -> Masks:
        """Who has a cell that is not exactly its baseline. NaN equals NaN."""
        differs = np.zeros(len(self.players.ids), bool)
        for x, baselines, cells in self._by_input():
            unequal = ((baselines != x) & ~(baselines.isnan() & x.isnan())).any(0)
            differs[cells.expand_as(x)[unequal].cpu().numpy()] = True
        return differs

    def _by_input(self) -> Iterator[Tensors]:
        return zip(self.inputs, self.baselines, self.players.cells, strict=True)

    def _mix(self, keep: torch.Tensor, pairs: torch.Tensor) -> Tensors:
        present, partners = keep[pairs // self.n_baselines], pairs % self.n_baselines
        mixed = []
        for x, baselines, cells in self._by_input():
            absent = baselines if self.n_baselines == 1 else baselines[partners.to(x.device)]
            copies = torch.where(present.to(x.device)[:, cells], x, absent)
            mixed.append(copies.flatten(0, 1).contiguous())
        return tuple(mixed)


class MaskingGame(Game):
    """An example's game.

    Parameters
    ----------
    per_call
        The most masked copies in one forward call.
    on_batch
        Told how many coalitions have just been evaluated.
    sampler
        Draws coalitions in the back end's place, from a count and a seed.
    table
        Gives the same game as one row against a table.
    """

    def __init__(
        self,
        example: Example,
        per_call: int,
        *,
        on_batch: Callable[[float], Any],
        sampler: Callable[[int, int], Masks] | None,
        table: Callable[[], TableGames] | None,
        **options: Any,
    ) -> None:
        super().__init__(
            len(example.players.ids),
            active=example.differing_players(),
            batch_size=max(per_call // example.n_baselines, 1),
            **options,
        )
        self.example, self.per_call = example, per_call
        self._on_batch, self._sampler, self._table = on_batch, sampler, table

    def evaluate(self, coalitions: Masks) -> Floats:
        means = self.example.outputs(coalitions, self.per_call).mean(1)
        self._on_batch(len(coalitions))
        return means

    def split(self, count: int) -> list[tuple[float, Game]]:
        if count < 2 or self.example.n_baselines < 2:
            return [(1.0, self)]
        shares = (rows.tensor_split(min(count, len(rows))) for rows in self.example.baselines)
        return [self._part(baselines) for baselines in zip(*shares, strict=True)]

    def propose(self, count: int, rng: np.random.Generator) -> Masks | None:
        return self._sampler(count, int(rng.integers(2**31))) if self._sampler else None

    def tabulate(self) -> TableGames | None:
        return self._table() if self._table else None

    def describe(self, coalition: Masks) -> str:
        kept = [self.names[player] for player in np.flatnonzero(coalition)]
        return f"the input that keeps the features {kept} and has baselines elsewhere"

    def _part(self, baselines: Tensors) -> tuple[float, Game]:
        weight = len(baselines[0]) / self.example.n_baselines
        part = MaskingGame(
            replace(self.example, baselines=baselines),
            self.per_call,
            on_batch=lambda count: self._on_batch(count * weight),
            sampler=self._sampler,
            table=None,
            names=self.names,
            context=self.context,
        )
        part.noise = None if self.noise is None else self.noise / np.sqrt(weight)
        return weight, part
