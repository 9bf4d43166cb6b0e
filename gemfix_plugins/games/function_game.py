"""A game that the user gives as a function of coalitions."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gemfix_plugins.arrays import Indices, Masks
from gemfix_plugins.games.base import checked_names
from gemfix_plugins.games.imputer import Imputer
from gemfix_plugins.games.model import Model
from gemfix_plugins.games.model_game import ModelGame
from gemfix_plugins.games.outputs import Link
from gemfix_plugins.results import Context


class _Coalitions(Imputer):
    description = Context.background

    def impute(self, example: Any, coalitions: Masks, draws: Indices) -> Masks:
        return coalitions

    def rows_per_call(self, example: Any) -> int:
        return 4096


class FunctionGame(ModelGame):
    """A game given as a function of a boolean ``(n, n_players)`` matrix.

    Its evaluations may be dear, so it repeats the two ends, and only if it is to be `probed`.
    """

    def __init__(
        self,
        function: Callable[[Masks], ArrayLike] | Model,
        n_players: int,
        *,
        names: Iterable[object] | None = None,
        link: Link | None = None,
        probed: bool = False,
    ) -> None:
        names = checked_names(n_players, names)
        full = np.ones((1, n_players), bool)
        model = function if isinstance(function, Model) else Model(function)
        super().__init__(model, _Coalitions(), None, full, names, link=link)
        self._most_probes = 2 * probed
