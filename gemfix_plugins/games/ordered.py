"""A game whose batches hold coalitions of like size."""

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.base import Game


class OrderedGame(Game):
    """A batch of texts is padded to its longest, so the short ones should travel together."""

    def __call__(self, coalitions: Masks) -> Floats:
        order = np.argsort(-coalitions.sum(1), kind="stable")
        return super().__call__(coalitions[order])[np.argsort(order)]
