"""A whole back end in a package of its own. Once installed, ``algorithm="solo"`` selects it."""

import numpy as np

import gemfix_plugins as gf


class Solo(gf.Backend):
    """Credits each player with what it gains on its own."""

    def solve(self, game: gf.Game) -> gf.Result:
        outputs = game(np.eye(game.n_players + 1, game.n_players, -1, dtype=bool))
        return game.result(
            values=outputs[1:] - outputs[0],
            base_value=outputs[0],
            evaluations=len(outputs),
            algorithm="solo",
        )


@gf.hookimpl
def gemfix_backends() -> dict[str, type[gf.Backend]]:
    return {"solo": Solo}
