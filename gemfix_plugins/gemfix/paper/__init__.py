"""GEM-FIX as printed by Mohammadi, Tiddi and ten Teije: ridge over every Möbius coefficient."""

from gemfix_plugins.gemfix.paper.fit import Penalty, fit_paper
from gemfix_plugins.gemfix.paper.sampling import draw_coalitions

__all__ = ["Penalty", "draw_coalitions", "fit_paper"]
