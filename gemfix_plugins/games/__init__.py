"""Games: a model, an example and an imputer, as a function of coalitions."""

from gemfix_plugins.games.base import Game
from gemfix_plugins.games.calls import PerInput
from gemfix_plugins.games.example import Example, SharedWork
from gemfix_plugins.games.imputer import Imputer
from gemfix_plugins.games.model import Model
from gemfix_plugins.games.model_game import ModelGame
from gemfix_plugins.games.outputs import Link, as_outputs
from gemfix_plugins.games.predictors import as_predictor

__all__ = [
    "Example",
    "Game",
    "Imputer",
    "Link",
    "Model",
    "ModelGame",
    "PerInput",
    "SharedWork",
    "as_outputs",
    "as_predictor",
]
