"""Draw coalitions with a ``perturb_func`` written for Captum's ``Lime``."""

from collections.abc import Callable
from inspect import isgeneratorfunction
from itertools import islice
from typing import Any

import numpy as np
import torch

from gemfix_captum.arguments import Tensors
from gemfix_captum.masking import Baselines
from gemfix_plugins.arrays import Masks
from gemfix_plugins.threads import lock_for


def draw_coalitions(
    perturb_func: Callable[..., Any],
    as_tuple: bool,
    imputer: Baselines,
    example: Tensors,
    count: int,
    seed: int,
) -> Masks:
    """Up to `count` draws. The function sees ids that start at 0, as it does under ``Lime``."""
    players = imputer.players
    columns = players.ids - players.ids[0]
    inputs, baselines, mask = (
        tensors if as_tuple else tensors[0]
        for tensors in (
            example,
            tuple(rows.flatten(0, 1) for rows in imputer.baselines),
            tuple(columns.to(cells.device)[cells] for cells in players.cells),
        )
    )

    def call() -> Any:
        return perturb_func(
            inputs, baselines=baselines, feature_mask=mask, num_interp_features=players.span
        )

    # Such functions draw from torch's global generator, which is put back afterwards.
    with lock_for(torch.random), torch.random.fork_rng():
        torch.manual_seed(seed)
        generates = isgeneratorfunction(perturb_func)
        draws = list(islice(call(), count)) if generates else [call() for _ in range(count)]
    coalitions = np.zeros((len(draws), len(columns)), bool)
    for coalition, draw in zip(coalitions, draws, strict=True):
        fits = isinstance(draw, torch.Tensor) and draw.numel() == players.span
        if not fits or not ((draw == 0) | (draw == 1)).all():
            raise ValueError(
                f"perturb_func must give a tensor of zeros and ones of shape (1, {players.span}), "
                f"as for Captum's Lime. It gave {draw!r}."
            )
        coalition[:] = draw.flatten().cpu()[columns].bool().numpy()
    return coalitions
