"""Captum's baselines as an imputer, which mixes tensors on their own device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from gemfix_captum.arguments import Players, Tensors
from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import Imputer


@dataclass(eq=False)
class Baselines(Imputer):
    """Its features are the `players`, and its examples one row or a whole batch of each input.

    Each of `baselines` has a first axis for the set, and then broadcasts against its input.
    """

    baselines: Tensors
    players: Players
    copies_per_call: int
    rows_per_input: int
    weights: Floats | None = None

    def __post_init__(self) -> None:
        self.n_draws = len(self.baselines[0])

    @property
    def description(self) -> str:
        mean = "mean" if self.weights is None else "weighted mean"
        return (
            "the baseline" if self.n_draws == 1 else f"the {mean} over {self.n_draws:,} baselines"
        )

    def impute(self, example: Tensors, coalitions: Masks, draws: Indices) -> Tensors:
        present, mixed = torch.tensor(coalitions), []
        for x, baselines, cells in self._by_input(example):
            absent = baselines if self.n_draws == 1 else baselines[torch.tensor(draws).to(x.device)]
            copies = torch.where(present.to(x.device)[:, cells], x, absent)
            mixed.append(copies.flatten(0, 1).contiguous())
        return tuple(mixed)

    def layout(self, example: Tensors, players: Indices) -> Indices | None:
        """Of the first input, if it holds images or token ids."""
        x, cells = example[0], self.players.cells[0]
        is_ordered = x.ndim > 2 or (x.ndim == 2 and not x.is_floating_point())
        return cells.cpu().numpy() if is_ordered else None

    def differs(self, example: Tensors, draws: Indices) -> Masks:
        return self._by_player(_unequal, example, draws) > 0

    def gaps(self, example: Tensors, draws: Indices, features: Indices) -> Floats:
        return self._by_player(_gap, example, draws)[:, features]

    def rows_per_call(self, example: Tensors) -> int:
        return self.copies_per_call

    def _by_input(self, example: Tensors) -> Iterator[Tensors]:
        return zip(example, self.baselines, self.players.cells, strict=True)

    def _by_player(
        self, compare: Callable[[Tensor, Tensor], Tensor], example: Tensors, draws: Indices
    ) -> Floats:
        """``(draws, players)``: ``compare(baseline, input)``, summed over a player's cells."""
        sums = torch.zeros(len(draws), len(self.players.ids), dtype=torch.float64)
        for x, baselines, cells in self._by_input(example):
            players, size = cells.expand_as(x).flatten().cpu(), self.copies_per_call
            for totals, some in zip(sums.split(size), torch.tensor(draws).split(size), strict=True):
                compared = compare(baselines[some.to(x.device)], x).expand(len(some), *x.shape)
                totals.index_add_(1, players, compared.flatten(1).cpu().double())
        return sums.numpy()


def _unequal(baseline: Tensor, x: Tensor) -> Tensor:
    """NaN equals NaN."""
    return (baseline != x) & ~(baseline.isnan() & x.isnan())


def _gap(baseline: Tensor, x: Tensor) -> Tensor:
    """Integers are usually ids, which have no distance."""
    return (baseline - x).nan_to_num(0, 0, 0) if x.is_floating_point() else torch.zeros_like(x)
