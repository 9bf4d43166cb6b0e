"""Pictures of results. Each returns its matplotlib axes, and none calls ``show``."""

from gemfix_plugins.plots.bars import bar
from gemfix_plugins.plots.matrix import heatmap
from gemfix_plugins.plots.network import graph
from gemfix_plugins.plots.page import View, interactive
from gemfix_plugins.plots.regions import image
from gemfix_plugins.plots.shares import pie
from gemfix_plugins.plots.surrogate import pair_table, support
from gemfix_plugins.plots.waterfalls import waterfall
from gemfix_plugins.plots.words import text

__all__ = [
    "View",
    "bar",
    "graph",
    "heatmap",
    "image",
    "interactive",
    "pair_table",
    "pie",
    "support",
    "text",
    "waterfall",
]
