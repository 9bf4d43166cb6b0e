"""The labelled rows that a surrogate learns from: a sample of the table, and new rows near it."""

from dataclasses import dataclass, replace

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.gbex.holdout import group_copies, hold_out
from gemfix_plugins.gbex.model.fitted import Schema
from gemfix_plugins.gbex.settings import Settings
from gemfix_plugins.gbex.training.augmentation import assemble, choose_sources, cross, embed
from gemfix_plugins.gbex.training.tasks import Task

MAX_CELLS = 8_000_000  # bounds the fit's memory
MIN_EXTRA_ROWS, ENOUGH_ROWS = 3000, 16_000  # new rows trade model calls for fidelity
MIN_CROSSINGS = 256  # more find rarer interactions


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows with the model's ``(rows, outputs)``.

    Attributes
    ----------
    groups
        A number for each row, which its copies share.
    held_out
        The real rows that measure fidelity.
    crossed
        The outputs of parents and of the children from `cross`, if the model could be asked.
    reuse
        Where columns are grouped, new rows repeat a group's cells; how often, on average.
    """

    positions: Floats
    outputs: Floats
    groups: Indices
    held_out: Masks
    crossed: Floats | None = None
    reuse: float = 1.0

    @property
    def training_rows(self) -> Indices:
        """The rows that are neither held out nor a copy of one that is."""
        return np.flatnonzero(~np.isin(self.groups, self.groups[self.held_out]))

    def copies(self, rows: Indices | slice) -> float:
        """How often the average row occurs among these."""
        return max(len(self.groups[rows]) / len(np.unique(self.groups[rows])), self.reuse)


def build_training_set(
    task: Task, schema: Schema, codes: Floats, masses: list[Floats], settings: Settings
) -> TrainingSet:
    rng, (width, n_rows) = np.random.default_rng(settings.seed), codes.shape
    real = np.sort(rng.permutation(n_rows)[: min(settings.max_rows, MAX_CELLS // width)])
    codes, outputs = codes[:, real], task.outputs.reshape(n_rows, -1)[real]
    groups, positions = group_copies(codes), schema.locate(codes)
    held_out, count = hold_out(groups, rng), settings.extra_rows
    if count is None:
        count = max(min(2 * len(real), ENOUGH_ROWS - len(real)), MIN_EXTRA_ROWS)
    if task.ask is None or not count or settings.is_paper:
        return TrainingSet(positions, outputs, groups, held_out)

    donors, n_players = np.flatnonzero(~held_out), task.players.max() + 1
    points = embed(positions[:, donors], schema.columns, masses, rng)
    near = choose_sources(points, n_players, count, rng)
    parents = rng.integers(len(donors), size=(2, max(MIN_CROSSINGS, len(real) // 8)))
    sources = donors[np.hstack([near, cross(parents, n_players, rng)])][task.players]
    answers = task.ask(assemble(task.rows, real[sources]))
    labels, children = np.split(answers.reshape(len(answers), -1), [count])

    def with_new(cells: Floats) -> Floats:
        return np.hstack([cells, np.take_along_axis(cells, sources[:, :count], axis=1)])

    groups, held_out = group_copies(with_new(codes)), np.r_[held_out, np.zeros(count, bool)]
    data = TrainingSet(with_new(positions), np.vstack([outputs, labels]), groups, held_out)
    if n_players < width:  # crossing players would miss the edges within one
        return replace(data, reuse=len(groups) / len(real))
    return replace(data, crossed=np.vstack([outputs[donors[parents.ravel()]], children]))
