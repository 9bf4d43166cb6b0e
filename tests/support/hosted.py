"""Results and games of a table, reached as a user reaches them."""

import numpy as np
import shap

import gemfix_plugins as gf


class Catcher(gf.Backend):
    """Keeps the games that a host hands it, and evaluates only their empty coalition."""

    def __init__(self):
        self.games = []

    def solve(self, game):
        self.games.append(game)
        (base,) = game(np.zeros((1, game.n_players), bool))
        values = np.zeros((game.n_players, len(base)))
        return game.result(values=values, base_value=base, evaluations=1)


def explain_rows(model, background, rows, backend=None, **options):
    explainer = shap.Explainer(model, background, algorithm=backend or gf.GemFix(), **options)
    return explainer(rows, silent=True).result


def explain_row(model, background, row, backend=None, **options):
    """`row` is a flat array or a table of one row."""
    rows = row[None] if row.ndim == 1 else row
    return explain_rows(model, background, rows, backend, **options)[0]


def games_of(model, background, rows, **options):
    catcher = Catcher()
    explain_rows(model, background, rows, catcher, **options)
    return catcher.games
