"""From a table and a model's outputs to a `Fitted`."""

from dataclasses import replace

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gbex import odds
from gemfix_plugins.gbex.columns import learn_column
from gemfix_plugins.gbex.fitted import Fitted, Output, Schema
from gemfix_plugins.gbex.holdout import hold_out, r_squared
from gemfix_plugins.gbex.paper import fit_paper, require_room
from gemfix_plugins.gbex.settings import Settings
from gemfix_plugins.gbex.surrogate import Surrogate, chunks, slot_masses
from gemfix_plugins.gbex.tasks import Task


def train(task: Task, settings: Settings, *, progress: bool) -> Fitted:
    rng = np.random.default_rng(settings.seed)
    columns = [
        learn_column(cells, settings.n_clusters, clustered=True, seed=settings.seed)
        for _, cells in task.rows.to_frame().items()
    ]
    schema = Schema(task.names, False, columns)
    positions, sizes = schema.locate(schema.read(task.rows)), [c.size for c in columns]
    outputs = task.outputs.reshape(len(task.rows), -1)
    margin = odds.certainty_margin(outputs) if task.log_odds else None
    targets = outputs if margin is None else odds.to_log_odds(outputs, margin)
    require_room(min(len(outputs), settings.max_rows), sizes)
    held = hold_out(positions, rng)
    fits = []
    for target in targets.T:
        s = fit_paper(positions[:, ~held], target[~held], sizes, "two-stage").anchored(positions)
        fidelity = r_squared(target[held, None], s.predict(positions[:, held])[:, None]).item()
        fits.append(Output(s, fidelity, *_strengths(s, positions)))
    context = replace(task.context, scale="log-odds") if task.log_odds else task.context
    return Fitted(
        replace(schema, by_name=task.rows.column_names is not None),
        fits,
        task.outputs.ndim == 2,
        len(outputs),
        slot_masses(positions, sizes),
        context,
        margin,
        odds.are_class_probabilities(outputs),
    )


def _strengths(surrogate: Surrogate, positions: Floats) -> list[Floats]:
    return [
        np.sum([[np.abs(e).sum() for e in effects(chunk)] for chunk in chunks(positions)], axis=0)
        / positions.shape[1]
        for effects in (surrogate.node_effects, surrogate.edge_effects)
    ]
