"""Pictures of results. Each returns its matplotlib axes, and none calls ``show``.

Red raises the output and blue lowers it. Green is a pair that goes against both of its features,
and purple is a mean absolute strength over many rows. The caption gives the output, the scale, the
background, and what was left out. Names longer than 48 characters lose their middle, except in
`text` and `interactive`.

Given cohorts, `bar` draws a bar for each. `graph`, `heatmap`, `pie`, `waterfall` and `interactive`
draw a panel for each, with a scale of its own, and the first four then take and return a list of
axes.

One row's plot leaves out the sets whose index cannot be told from zero. Those that it keeps are at
least 1.5 standard errors from zero, and pass the Benjamini-Hochberg test at 20%. For many rows,
twelve evenly spaced ones decide between Möbius terms and k-SII. A bare graph holds only Möbius
terms.
"""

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
