"""Read a checkpoint folder without its model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.results import Name, Samples
from gemfix_plugins.results.archive import FileFormatError
from gemfix_plugins.store.database import FILE_NAME, Database, Store
from gemfix_plugins.store.keys import keys_of, read_keys, sortable
from gemfix_plugins.store.migration import has_journals, migrated
from gemfix_plugins.store.section import Section


@dataclass(frozen=True, eq=False)
class StoredEvaluations:
    """What a checkpoint holds of one game. ``explain_game`` takes it as ``resume``.

    Attributes
    ----------
    names
        The players that can change anything, or ``None`` if the checkpoint does not name them.
    coalitions
        ``(n, players)``. A player that equals the background row counts as present.
    draws
        The background row, or other draw, that stood in for the absent players of each.
    examples
        Zero, or for ``explain_loss`` each one's place among the rows in use.
    values
        The model's outputs before any link, ``(n,)`` or ``(n, outputs)``. For ``explain_loss``, the
        mean outputs over the row's draws, and then over half of them.
    """

    names: tuple[Name, ...] | None
    coalitions: Masks
    draws: Indices
    examples: Indices
    values: Floats

    @property
    def samples(self) -> Samples | None:
        """The coalitions and their values, unless a coalition's value is a mean of several."""
        is_mean = self.draws.any() or self.examples.any()
        return None if is_mean else Samples(self.coalitions, self.values)


def read_checkpoint(folder: Path) -> list[StoredEvaluations]:
    """Each game's evaluations, for those that have any."""
    sources: list[tuple[Store, list[str]]] = []
    if has_journals(folder):
        sources.append(migrated(folder))
    if (path := folder / FILE_NAME).exists():
        sources.append((database := Database(path), database.sections("start")))
    if not sources:
        raise FileFormatError(f"The folder {str(folder)!r} holds no checkpoint.")
    sections = (Section(store, name) for store, names in sources for name in names)
    return [evaluations_in(section) for section in sections if section.evaluations]


def evaluations_in(section: Section) -> StoredEvaluations:
    """Each input once, with its first answer. The full coalition has the prediction."""
    assert section.start and section.evaluations
    (keys, outputs), (_, game, _, prediction) = section.evaluations, section.start
    outputs = outputs.reshape(len(keys), -1)
    if prediction.size:
        full = keys_of(np.packbits(np.zeros((1, game["n_players"]), bool), axis=1))
        keys, outputs = np.vstack([full, keys]), np.vstack([prediction.reshape(1, -1), outputs])
    first = np.sort(np.unique(sortable(keys), return_index=True)[1])
    is_flat = outputs.shape[1] == 1 and not (prediction.size and prediction.ndim == 2)
    return StoredEvaluations(
        game["names"] and tuple(game["names"]),
        *read_keys(keys[first], game["n_players"]),
        outputs[first, 0] if is_flat else outputs[first],
    )
