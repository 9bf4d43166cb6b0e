"""The game of one example: the mean output with absent groups taken from each baseline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gemfix_captum.arguments import Players, Tensors
from gemfix_captum.forward import Forward
from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import Game
from gemfix_plugins.games.base import require_room
from gemfix_plugins.games.outputs import require_finite
from gemfix_plugins.games.strata import RowGroups, unit_gaps
from gemfix_plugins.tabular.games import TableGames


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
        """``(coalitions, baselines)`` or ``(coalitions, baselines, outputs)``.

        With coalitions ``(n, groups, players)``, the baselines take the groups' in turn.
        """
        keep = torch.tensor(coalitions if coalitions.ndim == 3 else coalitions[:, None])
        pairs = torch.arange(len(keep) * self.n_baselines).split(per_call)
        outputs = np.concatenate([self.forward(self._mix(keep, at), len(at)) for at in pairs])
        return outputs.reshape(len(keep), self.n_baselines, *outputs.shape[1:])

    def differing_players(self) -> Masks:
        """Who has a cell that is not exactly its baseline."""
        differs = np.zeros(len(self.players.ids), bool)
        for x, baselines, cells in self._by_input():
            differs[cells.expand_as(x)[_unequal(baselines, x).any(0)].cpu().numpy()] = True
        return differs

    def by_player(self, compare: Callable[[Tensor, Tensor], Tensor]) -> Floats:
        """``(baselines, players)``: ``compare(baseline, input)``, summed over a player's cells."""
        sums = np.zeros((self.n_baselines, len(self.players.ids)))
        for x, baselines, cells in self._by_input():
            players = cells.expand_as(x).flatten().cpu()
            for total, baseline in zip(sums, baselines, strict=True):
                compared = compare(baseline, x).flatten().cpu().double()
                total += np.bincount(players, compared, len(total))
        return sums

    def _by_input(self) -> Iterator[Tensors]:
        return zip(self.inputs, self.baselines, self.players.cells, strict=True)

    def _mix(self, keep: Tensor, pairs: Tensor) -> Tensors:
        partners = pairs % self.n_baselines
        present = keep[pairs // self.n_baselines, partners % keep.shape[1]]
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
        self.on_batch, self._sampler, self._table = on_batch, sampler, table

    def evaluate(self, coalitions: Masks) -> Floats:
        means = self.example.outputs(coalitions, self.per_call).mean(1)
        self.on_batch(len(coalitions))
        return means

    def split(self, count: int) -> Sequence[tuple[float, Game]]:
        weights = np.ones(self.example.n_baselines)
        count = min(count, len(weights))
        return BaselineGroups(self, weights, count) if count > 1 else [(1.0, self)]

    def propose(self, count: int, rng: np.random.Generator) -> Masks | None:
        return self._sampler(count, int(rng.integers(2**31))) if self._sampler else None

    def tabulate(self) -> TableGames | None:
        return self._table() if self._table else None

    def describe(self, coalition: Masks) -> str:
        kept = [self.names[player] for player in np.flatnonzero(coalition)]
        return f"the input that keeps the features {kept} and has baselines elsewhere"

    def among(self, baselines: Indices) -> "MaskingGame":
        example = replace(
            self.example, baselines=tuple(b[baselines] for b in self.example.baselines)
        )
        share = example.n_baselines / self.example.n_baselines
        part = MaskingGame(
            example,
            self.per_call,
            on_batch=lambda count: self.on_batch(count * share),
            sampler=self._sampler,
            table=None,
            names=self.names,
            context=self.context,
        )
        part.noise = None if self.noise is None else self.noise / np.sqrt(share)
        return part


class BaselineGroups(RowGroups):
    """Groups of a game's baselines, which share forward calls."""

    whole: MaskingGame

    def evaluate(self, coalitions: Masks) -> Floats:
        whole, values = self.whole, []
        for start in range(0, len(coalitions), whole.batch_size):
            batch = whole.widen(coalitions[start : start + whole.batch_size])
            outputs = whole.example.outputs(batch, whole.per_call)
            whole.has_output_axis = outputs.ndim == 3
            outputs = outputs.reshape(*outputs.shape[:2], -1)
            require_room(len(coalitions) * len(self), outputs.shape[2])
            values.append(self._checked(batch, outputs))
            whole.on_batch(len(batch))
        return np.concatenate(values)

    def covariates(self) -> Floats:
        differs, gaps = (
            self.whole.example.by_player(compare)[:, self.whole.active]
            for compare in (_unequal, _gap)
        )
        return self.traits_from(differs > 0, unit_gaps(gaps))

    def _checked(self, batch: Masks, outputs: Floats) -> Floats:
        """The groups' means."""
        count = outputs.shape[1]
        require_finite(
            outputs.reshape(len(batch) * count, -1),
            lambda at: self.whole.describe(batch[at // count, at % count % len(self)]),
        )
        return self.means @ outputs


def _unequal(baseline: Tensor, x: Tensor) -> Tensor:
    """NaN equals NaN."""
    return (baseline != x) & ~(baseline.isnan() & x.isnan())


def _gap(baseline: Tensor, x: Tensor) -> Tensor:
    """Integers are usually ids, which have no distance."""
    return (baseline - x).nan_to_num(0, 0, 0) if x.is_floating_point() else torch.zeros_like(x)
