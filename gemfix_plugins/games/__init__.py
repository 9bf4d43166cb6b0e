"""Games: a model, an input and a way to remove features, as a function of coalitions."""

from gemfix_plugins.games.base import FunctionGame, Game
from gemfix_plugins.games.outputs import Link, as_outputs, as_predictor

__all__ = ["FunctionGame", "Game", "Link", "as_outputs", "as_predictor"]
