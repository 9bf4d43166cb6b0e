"""The `GBEx` class: a scikit-learn estimator that is also a back end."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gemfix_plugins.arrays import Floats
from gemfix_plugins.backend import Backend
from gemfix_plugins.files import Location
from gemfix_plugins.games import Game, Model
from gemfix_plugins.gbex.explaining.games import (
    BUDGET_PER_PLAYER,
    MIN_BUDGET,
    require_room_for_game,
    solve_game,
)
from gemfix_plugins.gbex.explaining.quadratic import Quadratic, fit_sparse
from gemfix_plugins.gbex.explaining.rows import Observed, explain_rows
from gemfix_plugins.gbex.explaining.tables import (
    can_fit_on,
    fit_once,
    observe,
    solve_table,
)
from gemfix_plugins.gbex.holdout import r_squared, warn_if_low
from gemfix_plugins.gbex.model import summaries
from gemfix_plugins.gbex.model.fitted import Fitted
from gemfix_plugins.gbex.model.link import on_scale
from gemfix_plugins.gbex.model.storage import restore_fitted, state_of
from gemfix_plugins.gbex.settings import Settings
from gemfix_plugins.gbex.training.oracle import Oracle, asked_alone
from gemfix_plugins.gbex.training.tasks import is_model, logged_outputs, make_task
from gemfix_plugins.gbex.training.train import train
from gemfix_plugins.results import Name, Result, Results, Term, archive
from gemfix_plugins.runs import Run
from gemfix_plugins.runs.checkpoint import claimed
from gemfix_plugins.tabular.containers import converter, in_container
from gemfix_plugins.tabular.problem import TableProblem
from gemfix_plugins.tabular.rows import as_rows

if TYPE_CHECKING:
    import networkx as nx


class GBEx(RegressorMixin, BaseEstimator, Backend):
    """A surrogate of a whole model: an effect for each feature, and for the pairs that matter.

    It is a scikit-learn estimator, though it reads a flat array as one row, and also a back end.

    Parameters
    ----------
    method
        ``"smooth"`` chooses its own knots, pairs and penalties. ``"paper"`` is the published
        method: k-means clusters, every pair, and plain least squares by LSQR.
    solution
        For the paper's method: ``"joint"``, equation (7), or ``"two-stage"``, (3) and then (4).
    n_clusters
        How many ranges of a numeric feature are shown. Only the paper's method fits no finer.
    link
        The scale that `fit` works on: ``"logit"``, ``"identity"``, or ``"auto"`` for log-odds when
        the model returns class probabilities. An exact 0 or 1 counts as twice as sure as the surest
        other answer. As a back end, GBEx uses the host's link.
    max_rows
        The most rows to fit on, within 8 million cells. Of a longer table, all still count as the
        background.
    extra_rows
        How many new rows near the data to ask a model about. ``None`` chooses 3,000 to about
        11,000. With 0, a fitted GBEx shows the model only your rows.
    budget
        The most coalitions to evaluate on a game that has no table; by default 512, or 4 per
        player.
    seed
        The only source of randomness.
    progress
        Whether a slow `fit` shows a progress bar.

    Notes
    -----
    Numbers, dates and durations are shown as ranges, such as ``temp 0.2 to 0.4``, or as they are if
    there are up to 12 distinct values. Zoned dates are shown in UTC. Among more than 12 categories,
    those with under 3 rows or beyond the 1,000 commonest share ``(rare)``. Missing cells have a
    node of their own. Unseen categories, unique ids, and constant or empty columns have no effect.

    As a back end, GBEx fits once to a background of 50 or more rows, not all alike, with at most
    1,000 columns. The budget then plays no part. With any other background, a text, an image or
    ``explain_game``, it fits a node per player and the edges that stand out to `budget` coalitions.
    ``fidelity`` is then R² on held-out coalitions, on all of them if the budget covers the game,
    and NaN if too few are left. Under a logit link the base value is the log-odds of the mean
    probability, as in shap, and its gap from the mean log-odds is part of the residual.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> g = GBEx().fit(X, lambda X: X[:, 0] + X[:, 1] * X[:, 3])
    >>> list(g.graph.edges), round(g.fidelity, 2)
    ([(1, 3)], 1.0)
    """

    def __init__(
        self,
        *,
        method: str = "smooth",
        solution: str = "joint",
        n_clusters: int = 5,
        link: str = "auto",
        max_rows: int = 100_000,
        extra_rows: int | None = None,
        budget: int | None = None,
        seed: int = 0,
        progress: bool = True,
    ) -> None:
        self.method = method
        self.solution = solution
        self.n_clusters = n_clusters
        self.link = link
        self.max_rows = max_rows
        self.extra_rows = extra_rows
        self.budget = budget
        self.seed = seed
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Imitate `y` on `X`: a function, a fitted estimator, or its logged predictions.

        Logged predictions go with the rows by position, and a DataFrame's columns match by name.
        Texts and pandas categories are labels of up to 100 classes. Numbers are never read as
        labels, even if written as text. A model whose answers depend on their batch gets one row
        per call, with a warning.
        """
        settings = self._settings()
        rows = as_rows(X)
        if is_model(y) and len(rows) and (convert := converter(X)):
            y = in_container(Model.of(y), convert, rows.take([0, 0]).data)
        task, oracle = make_task(rows, y, self.link, progress=self.progress)
        self._adopt(train(task, settings, progress=self.progress), oracle)
        warn_if_low(self.fitted_.fidelity)
        return self

    def predict(self, X: Any) -> Floats:
        """The surrogate's outputs on the model's own scale: probabilities for a classifier."""
        return self._fitted.shaped(self._fitted.predict(self._positions(X)))

    def predict_scores(self, X: Any) -> Floats:
        """The surrogate's outputs on the scale of its graph: log-odds for a classifier."""
        return self._fitted.shaped(self._fitted.scores(self._positions(X)))

    def score(self, X: Any, y: Any) -> float:
        """R² against a model or its predictions, averaged over the outputs."""
        rows, predicted = as_rows(X), self._fitted.predict(self._positions(X))
        actual = self._outputs(
            Oracle.of(y, rows, Run(n_jobs=1))[1] if is_model(y) else y, len(rows)
        )
        return float(r_squared(actual, predicted).mean())

    @property
    def fidelity(self) -> float:
        """The `score` on a fifth of the rows, which were held out.

        The fit that is measured saw neither them, nor their copies, nor new rows made from them.
        Afterwards it takes them in too. The figure is as noisy as that fifth is small.
        """
        return float(self._fitted.fidelity.mean())

    @property
    def graph(self) -> nx.Graph:
        """The graph of each node's and edge's mean absolute effect over the table.

        Of two classes, it shows the second.
        """
        from gemfix_plugins.results.graph import build_graph

        fitted = self._fitted.single()
        output = fitted.outputs[0]
        pairs = map(tuple, output.surrogate.pairs.tolist())
        terms = map(Term, pairs, output.edge_strengths)
        return build_graph(
            fitted.schema.names,
            output.node_strengths,
            sorted(terms, key=lambda term: -term.value),
            fitted.context,
            signed=False,
            algorithm="gbex",
            base_value=output.surrogate.base,
            fidelity=fitted.fidelity[0],
            rows=fitted.n_rows,
        )

    def support(self, feature: Name) -> pd.DataFrame:
        """For each range or category of a feature: its mean ``effect``, its ``share`` and number of
        ``rows``, and the ``lowest`` and ``highest`` effect among them.
        """
        return summaries.support(self._fitted.single(), feature)

    def pair_table(self, first: Name, second: Name) -> pd.DataFrame:
        """The mean effect of an edge for each pair of ranges; zero if the graph lacks that edge."""
        return summaries.pair_table(self._fitted.single(), first, second)

    def pair_rows(self, first: Name, second: Name) -> pd.DataFrame | None:
        """How many rows each cell of `pair_table` holds; ``None`` if the graph lacks that edge."""
        return summaries.pair_rows(self._fitted.single(), first, second)

    def output(self, which: int | str) -> Self:
        """The surrogate of one output, by position or name."""
        position = self._fitted.position_of(which)
        oracle = self._oracle and self._oracle.only(position)
        return copy.copy(self)._adopt(self._fitted.only(position), oracle)

    def explain(self, row: Any, prediction: Any = None) -> Result:
        """One row's values and graph; see `explain_all`."""
        rows = as_rows(row)
        if len(rows) != 1:
            raise ValueError(f"explain takes one row, got {len(rows)}. Use explain_all for many.")
        return self.explain_all(rows, None if prediction is None else _one_row(prediction))[0]

    def explain_all(
        self,
        X: Any,
        predictions: Any = None,
        *,
        n_jobs: int | None = None,
        checkpoint: Location | None = None,
    ) -> Results:
        """Values that add up to the model's `predictions`, with the gap reported as ``residual``.

        A small residual is shared in proportion to the values' sizes. A large one is about a third
        of the row's total attribution, or several times the surrogate's usual error.

        - With the model, a large residual gets Shapley values of its own, for up to about 4,000
          model rows, which ``confirmations`` counts. The model is also asked about each unseen
          cell, since two such cells' errors may cancel. That is a new category, a first missing
          cell, or a number over 5% of the range outside it.
        - With only predictions, or ``extra_rows=0``, it goes to the row's unseen cells, or else by
          size. That is a guess, so there is a warning and a note.
        - With neither, the values add up to the surrogate's own output, and ``residual`` is
          ``None``.

        Each call asks the model again about up to 1,024 rows of the table, and refuses a model that
        has changed: call `fit` again. Those rows and the model are in no saved file.

        Parameters
        ----------
        n_jobs
            Workers for the model's calls and the large residuals, as joblib counts them.
        checkpoint
            A folder that keeps that work. It serves these rows only.
        """
        fitted, rows, observed = self._fitted, as_rows(X), None
        frame = fitted.schema.frame(rows)  # other columns are refused before the model sees them
        context = fitted.context
        if predictions is not None:
            scores = on_scale(self._outputs(predictions, len(rows)), fitted.margin)
            observed = Observed(scores, scores)
        elif self._oracle is not None and len(rows):
            self._oracle.require_unchanged()
            context = replace(
                context, setup_rows=len(self._oracle.answers) + len(asked_alone(len(rows)))
            )
            identity = {"rows": rows.data, "surrogate": [o.node_strengths for o in fitted.outputs]}
            kept = claimed(checkpoint, self, identity)
            table, rows = self._oracle.align(rows)
            seed = None if self.extra_rows == 0 else self.seed
            observed = observe(fitted, table, rows, Run(n_jobs, self.progress, kept), seed)
        results = explain_rows(
            fitted,
            rows,
            observed,
            players=np.arange(len(fitted.schema.names)),
            names=fitted.schema.names,
            base=np.array([output.surrogate.base for output in fitted.outputs]),
            context=context,
        )
        return results.with_rows(frame.set_axis(X.index) if isinstance(X, pd.DataFrame) else frame)

    def save(self, path: Location) -> None:
        """Write a file that `gemfix_plugins.load` restores without the model."""
        archive.write(path, "gbex", state_of(self.get_params(), self._fitted))

    def solve(self, game: Game) -> Result:
        settings, problem = self._settings(), game.tabulate()
        if problem is not None and can_fit_on(problem):
            return solve_table(problem, settings)[0]
        self.admit(count := int(game.active.sum()))
        paper, budget = (
            partial(Quadratic.from_paper, solution=self.solution),
            self.budget_for(count),
        )
        result = solve_game(game, budget, self.seed, paper if settings.is_paper else fit_sparse)
        warn_if_low(np.asarray(result.fidelity))
        return result

    def solve_all(
        self,
        games: Sequence[Game],
        *,
        n_jobs: int | None = None,
        progress: bool = False,
        checkpoint: Location | None = None,
    ) -> Results:
        if isinstance(games, TableProblem) and len(games) and can_fit_on(games):
            return solve_table(games.kept_in(checkpoint, self), self._settings(), n_jobs, progress)
        return super().solve_all(games, n_jobs=n_jobs, progress=progress, checkpoint=checkpoint)

    def admit(self, n_players: int) -> None:
        require_room_for_game(n_players, self.budget_for(n_players), self._settings().is_paper)

    def prepare(self, game: Game) -> None:
        if (problem := game.tabulate()) is not None and can_fit_on(problem):
            fit_once(problem, self._settings())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        accepted = dict.fromkeys(("allow_nan", "categorical", "string", "sparse"), True)
        tags.input_tags = replace(tags.input_tags, **accepted)
        tags.target_tags.multi_output = True
        return tags

    def _settings(self) -> Settings:
        self.budget_or(2)
        return Settings(
            self.method, self.solution, self.n_clusters, self.max_rows, self.extra_rows, self.seed
        )

    def budget_for(self, n_players: int) -> int:
        return self.budget_or(max(MIN_BUDGET, BUDGET_PER_PLAYER * n_players))

    def _adopt(self, fitted: Fitted, oracle: Oracle | None) -> Self:
        self.fitted_, self._oracle = fitted, oracle
        self.n_features_in_ = len(fitted.schema.names)
        return self

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._fitted.schema.by_name:
            raise AttributeError("GBEx was fitted on a table without column names.")
        return np.array(self._fitted.schema.names, dtype=object)

    @property
    def _fitted(self) -> Fitted:
        check_is_fitted(self)
        return self.fitted_

    def _positions(self, X: Any) -> Floats:
        return self._fitted.schema.locate(self._fitted.schema.read(as_rows(X)))

    def _outputs(self, predictions: Any, n_rows: int) -> Floats:
        outputs, _ = logged_outputs(predictions, n_rows, self._fitted.context.outputs)
        outputs = outputs.reshape(n_rows, -1)
        if outputs.shape[1] != len(self._fitted.outputs):
            raise ValueError(
                f"Got {outputs.shape[1]} outputs per row, but GBEx was fitted to "
                f"{len(self._fitted.outputs)}."
            )
        return outputs


def restore(state: dict[str, Any]) -> GBEx:
    """The estimator whose `GBEx.save` wrote this state."""
    return GBEx(**state["settings"])._adopt(restore_fitted(state), None)


def _one_row(prediction: Any) -> Any:
    """One row's number, label or several outputs as a batch of one, keeping any names."""
    if isinstance(prediction, pd.Series | pd.DataFrame):
        return as_rows(prediction).data
    batch = np.reshape(prediction, (1, -1))
    return batch[0] if batch.shape == (1, 1) else batch
