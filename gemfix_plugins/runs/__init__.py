"""Long runs: rows in chunks, shared out among workers and kept in a checkpoint folder."""

from gemfix_plugins.runs.checkpoint import Checkpoint, CheckpointError
from gemfix_plugins.runs.run import Run

__all__ = ["Checkpoint", "CheckpointError", "Run"]
