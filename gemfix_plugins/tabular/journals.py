"""Keep a table's one-off model calls in a checkpoint folder, batch by batch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games import Model
from gemfix_plugins.games.agreement import UNCHANGED, agree
from gemfix_plugins.games.journal import Journal
from gemfix_plugins.games.memory import OnBatch, Outputs
from gemfix_plugins.tabular.fingerprints import fingerprint

_ANSWERS = "answers.journal"


def folder_for(checkpoint: Path, answers: Floats, noise: Floats | None) -> Path | None:
    """The folder of the model that gives these `answers`, if this machine has the checkpoint."""
    if not checkpoint.is_dir():
        return None
    for path in sorted(checkpoint.glob(f"setup-*/{_ANSWERS}")):
        saved = [entry.arrays[0] for entry in Journal(path).entries]
        if saved and agree(saved[0], answers, noise=noise, share=UNCHANGED):
            return path.parent
    (folder := checkpoint / f"setup-{fingerprint(answers)[:24]}").mkdir(exist_ok=True)
    Journal(folder / _ANSWERS).append("answers", answers)
    return folder


def predict_once(
    folder: Path,
    model: Model,
    inputs: Callable[[slice], Any],
    count: int,
    size: int,
    describe: Callable[[int], str],
) -> Floats:
    """``model.predict``, with a journal that is named after the inputs themselves."""
    spans = (slice(start, min(start + size, count)) for start in range(0, count, size))
    name = fingerprint([fingerprint(inputs(rows)) for rows in spans])[:24]
    journal, n_asked = Journal(folder / f"{name}.journal"), 0

    def predict(missing: Indices, keep: OnBatch) -> Floats:
        def stretch(skipped: int, length: int) -> Floats:
            first = int(missing[skipped])
            return model.predict(
                lambda rows: inputs(_moved(rows, first)),
                length,
                size,
                lambda row: describe(first + row),
                lambda rows, outputs: keep(_moved(rows, skipped), outputs),
            )

        nonlocal n_asked
        n_asked = len(missing)
        # Calls that were under way together may have left gaps.
        edges = np.r_[0, np.flatnonzero(np.diff(missing) > 1) + 1, n_asked]
        return np.concatenate(list(map(stretch, edges.tolist(), np.diff(edges).tolist())))

    positions = np.arange(count, dtype="<u4")[:, None].view(np.uint8)
    outputs = Outputs(journal, journal.entries).fill(positions, predict)
    if model.on_call:  # so that a resumed run reports the rows that its result rests on
        model.on_call(count - n_asked)
    return outputs


def _moved(rows: slice, by: int) -> slice:
    return slice(rows.start + by, rows.stop + by)
