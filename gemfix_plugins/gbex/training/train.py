"""From a task to a `Fitted`: fit, measure on held-out rows, then take those rows in as well."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gbex.features.columns import learn_column
from gemfix_plugins.gbex.holdout import r_squared
from gemfix_plugins.gbex.model import link
from gemfix_plugins.gbex.model.fitted import Fitted, Output, Schema
from gemfix_plugins.gbex.model.summaries import count_cells
from gemfix_plugins.gbex.model.surrogate import Surrogate, bin_masses
from gemfix_plugins.gbex.settings import Settings
from gemfix_plugins.gbex.smooth.fit import MAX_SOLVES, SmoothFit
from gemfix_plugins.gbex.training.augmentation import interacts
from gemfix_plugins.gbex.training.paper import fit_paper
from gemfix_plugins.gbex.training.tasks import Task
from gemfix_plugins.gbex.training.training_set import TrainingSet, build_training_set
from gemfix_plugins.progress import progress_bar
from gemfix_plugins.threads import one_blas_thread

STRUCTURE_ROWS = 25_000
"""The most rows in the first fit, which chooses knots, shapes and pairs."""
_WINSORISED = 0.99  # so that one wild held-out row does not make every residual look usual


def train(task: Task, settings: Settings, *, progress: bool) -> Fitted:
    outputs = task.outputs.reshape(len(task.rows), -1)
    margin = link.certainty_margin(outputs) if task.log_odds else None
    # Of two classes, the first is the mirror of the second.
    is_mirror = outputs.shape[1] == 2 and np.allclose(outputs.sum(1), 1, rtol=0, atol=1e-6)
    distinct = range(is_mirror, outputs.shape[1])
    with progress_bar(None, 1 + MAX_SOLVES * len(distinct), "GBEx", show=progress) as bar:
        schema = _learn_schema(task, settings)
        codes = schema.read(task.rows)
        positions = schema.locate(codes)
        masses = bin_masses(positions, [column.size for column in schema.columns])
        data = build_training_set(task, schema, codes, masses, settings)
        bar.update()
        trainer, trials, fits = _Trainer(data, schema, masses, settings, margin), [], []
        for done, output in enumerate(distinct, start=1):
            trial, final = trainer.fit_twice(output, bar.update)
            trials.append(trial.predict(data.positions[:, data.held_out]))
            base = float(np.average(link.on_scale(outputs[:, output], margin), 0, task.weights))
            final = replace(final.purified(positions, task.weights), base=base)
            fits.append(Output(final, *final.strengths(positions, task.weights)))
            bar.update(1 + MAX_SOLVES * done - bar.n)
    if is_mirror:
        total = 1.0 if margin is None else 0.0
        trials.insert(0, total - trials[0])
        fits.insert(0, replace(fits[0], surrogate=fits[0].surrogate.mirrored(total)))
    predicted, exclusive = np.column_stack(trials), link.are_class_probabilities(outputs)
    errors = np.abs(link.on_scale(data.outputs[data.held_out], margin) - predicted)
    errors = np.minimum(errors, np.quantile(errors, _WINSORISED, axis=0, method="lower"))
    if margin is not None:
        predicted = link.to_probabilities(predicted, exclusive=exclusive)
    fitted = Fitted(
        schema,
        fits,
        fidelity=r_squared(data.outputs[data.held_out], predicted),
        rmse=np.sqrt(np.mean(errors**2, 0)),
        has_output_axis=task.outputs.ndim == 2,
        n_rows=len(outputs),
        masses=masses,
        context=link.describe(task.context, outputs, margin),
        margin=margin,
        exclusive=exclusive,
    )
    return replace(fitted, cell_rows=count_cells(fitted, codes))


def _learn_schema(task: Task, settings: Settings) -> Schema:
    columns = [
        learn_column(cells, settings.n_clusters, clustered=settings.is_paper, seed=settings.seed)
        for _, cells in task.rows.to_frame().items()
    ]
    if sum(column.size for column in columns) < 2:
        raise ValueError("The table's only column holds ids. GBEx needs values that repeat.")
    return Schema(task.names, task.by_name, columns)


@dataclass(frozen=True, eq=False)
class _Trainer:
    data: TrainingSet
    schema: Schema
    masses: list[Floats]
    settings: Settings
    margin: float | None

    @one_blas_thread()
    def fit_twice(self, output: int, tick: Callable[[], object]) -> tuple[Surrogate, Surrogate]:
        """The surrogate of the rows that are not held out, and that of all rows."""
        data, columns = self.data, self.schema.columns
        target = link.on_scale(data.outputs[:, output], self.margin)
        positions, seen = data.positions, data.training_rows
        if self.settings.is_paper:
            sizes, solution = [column.size for column in columns], self.settings.solution
            final = fit_paper(positions, target, sizes, solution)
            tick()
            return fit_paper(positions.take(seen, 1), target[seen], sizes, solution), final
        pairs = None
        if data.crossed is not None:
            pairs = interacts(link.on_scale(data.crossed[:, output], self.margin))
        fit = SmoothFit(columns, self.masses, tick)
        seen = np.random.default_rng(self.settings.seed).permutation(seen)[:STRUCTURE_ROWS]
        trial = fit.fit(positions.take(seen, 1), target[seen], data.copies(seen), pairs=pairs)
        return trial, fit.extend(positions, target, data.copies(slice(None)))
