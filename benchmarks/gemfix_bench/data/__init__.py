"""Public data sets, from a folder that the user names, or else from their publishers."""

from gemfix_bench.data.downloads import CACHE, DataError
from gemfix_bench.data.games import GAMES, game_table
from gemfix_bench.data.tables import supervised, table

__all__ = ["CACHE", "GAMES", "DataError", "game_table", "supervised", "table"]
