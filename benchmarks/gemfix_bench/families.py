"""Families of problems with exact Shapley values. Errors are pooled within a family first."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gemfix_bench import data, models, truth
from gemfix_bench.problems import Problem
from gemfix_bench.session import Session
from gemfix_bench.units import Record, Unit
from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import as_predictor

GAME_TABLE = "game table"
TUNED_ON = {
    *data.GAMES,
    *("adult", "breast_cancer", "communities_crime", "digits", "wine_quality"),
    *("reviews", "synthetic"),
}
"""The data on which any of GEM-FIX's constants for values were chosen, with whatever model."""

_HELD_OUT = 50


class Family(NamedTuple):
    """A kind of model on a table, against so many background rows; or a complete game table."""

    kind: str
    table: str
    background: int = 1

    @property
    def name(self) -> str:
        name = f"{self.kind}, {self.table.replace('_', ' ')}"
        return name if self.background == 1 else f"{name}, {self.background} rows"


class ProblemSet(NamedTuple):
    """Problems, and under each one's `key` the truth, with its margins if it is an estimate."""

    problems: list[Problem]
    truths: dict[str, Floats]
    margins: dict[str, Floats] | None = None


def build_problems(session: Session, families: Iterable[Family], rows: int) -> ProblemSet:
    """`rows` held-out rows of each family, or that many seeds of a game table.

    The report lists a family whose data cannot be had, or whose truth fails its check.
    """
    cases: list[tuple[Problem, Callable[[], Floats]]] = []
    for family in families:
        try:
            cases += _cases(session, family, rows)
        except data.DataError as error:
            session.skip(family.name, {}, f"no data: {error}")
    units = [
        Unit(
            {**problem.labels, "problem": problem.key},
            partial(_record, exact),
            sources=[truth.__name__],
        )
        for problem, exact in cases
    ]
    found = session.run("Exact values", units).reindex(columns=["problem", "values"]).dropna()
    truths = {key: np.array(values) for key, values in found.to_numpy()}
    return ProblemSet([problem for problem, _ in cases if problem.key in truths], truths)


def table_problem(labels: Record, table: Floats, seed: int = 0) -> Problem:
    """From all 2^d values of a game; bit j of a position is player j."""
    n_players = len(table).bit_length() - 1
    return Problem.of_function(labels, partial(truth.look_up, table), n_players, seed)


def _cases(
    session: Session, family: Family, rows: int
) -> Iterator[tuple[Problem, Callable[[], Floats]]]:
    labels = {"family": family.name, "tuned on": family.table.split()[0] in TUNED_ON}
    if family.kind == GAME_TABLE:
        table = data.game_table(family.table, session.data)
        for row in range(rows):
            problem = table_problem(labels | {"row": row}, table, seed=10 * row)
            yield problem, partial(truth.of_table, table)
        return
    frame, target = models.prepared(family.table, session.data)
    features = frame.to_numpy()
    model, exact = models.train(family.kind, features[_HELD_OUT:], target[_HELD_OUT:])
    rng = np.random.default_rng(list(family.name.encode()))
    for row in range(rows):
        explained, background = _draw(model, features, family.background, rng)
        found = Problem.of_rows({}, model, explained, background, names=list(frame))[0]
        problem = replace(found, labels=labels | {"row": row}, seed=10 * row)
        closed_form = exact and partial(exact, model, explained, background)
        yield problem, closed_form or partial(truth.of_game, problem.game)


def _draw(
    model: Any, features: Floats, size: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """A held-out row and a background that differ in output, so there is something to explain."""
    predict = as_predictor(model)[0]
    for row in rng.permutation(features[:_HELD_OUT]):
        background = rng.choice(features[_HELD_OUT:], size, replace=False)
        if np.abs(predict(row[None]) - predict(background).mean(0)).max() > 1e-6:
            return row, background
    raise data.DataError("The model that this table trains gives every row the same output.")


def _record(exact: Callable[[], Floats]) -> Record:
    return {"values": exact()}
