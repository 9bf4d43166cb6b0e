"""GEM-FIX as printed by Mohammadi, Tiddi and ten Teije: ridge over every Möbius coefficient."""

from gemfix_plugins.gemfix.paper.method import Penalty, PrintedMethod
from gemfix_plugins.gemfix.paper.sampling import draw_coalitions

__all__ = ["Penalty", "PrintedMethod", "draw_coalitions"]
