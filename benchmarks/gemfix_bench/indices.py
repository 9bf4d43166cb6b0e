"""Interaction indices against enumeration: their error, their intervals, and what plots draw."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import beta, comb

from gemfix_bench import data, models, truth
from gemfix_bench.baselines.shapiq import PAIRING, RECENT, approximate
from gemfix_bench.families import table_problem
from gemfix_bench.methods import OURS, spelled
from gemfix_bench.problems import Problem
from gemfix_bench.scores import at_best, geometric_mean, relative_error
from gemfix_bench.session import Session
from gemfix_bench.units import Record, Unit
from gemfix_plugins import GemFix, Results
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import all_coalitions
from gemfix_plugins.plots.sources import LISTED, summarise

BUDGET = 512
MODELS = {
    "forest": "australian_credit",
    "boosting": "wine_quality",
    "network": "australian_credit",
    "kernel machine": "wine_quality",
    "logistic probability": "australian_credit",
    "boosting probability": "australian_credit",
    "deep network probability": "australian_credit",
}
BACKGROUNDS = (1, 20)
_SOURCES = ["gemfix_plugins"]
_HELD_OUT = 200

# What a Möbius term of t players adds to the index of k of them, at the top order.
_SHARES = {
    "k-SII": lambda t, k: 1 / (t - k + 1),
    "STII": lambda t, k: 1 / comb(t, k),
    "FSII": lambda t, k: beta(t, k) / beta(k, k),
}
_PEERS = {  # the class, the indices that it estimates, and what it needs
    "KernelSHAP-IQ": ("KernelSHAPIQ", ["k-SII"], ["shapiq"]),
    "Faith-Shap regression": ("RegressionFSII", ["FSII"], ["shapiq"]),
    "SVARM-IQ": ("SVARMIQ", _SHARES, ["shapiq"]),
    "SHAP-IQ": ("SHAPIQ", _SHARES, ["shapiq"]),
    "ProxySHAP": ("ProxySHAP", _SHARES, [RECENT, "xgboost"]),
}


def top_order(table: Floats, index: str, order: int) -> Floats:
    """The true index of every set of `order` players, in the order of ``combinations``."""
    count = len(table).bit_length() - 1
    sizes = np.maximum(all_coalitions(count).sum(1), order)
    cube = (truth.mobius_of_table(table) * _SHARES[index](sizes, order)).reshape([2] * count)
    for axis in range(count):
        cube = np.flip(np.flip(cube, axis).cumsum(axis), axis)
    return cube.ravel()[[_place(players) for players in combinations(range(count), order)]]


def errors(session: Session, tables: Mapping[str, Floats], seeds: int) -> pd.DataFrame:
    """By index and order: each method's error, and how many times lower ours is than the best."""
    methods = {OURS: ("", _SHARES, []), **_PEERS}
    units = [
        Unit(
            {"family": name, "index": index, "order": order, "method": method}
            | {"setting": spelled(setting), "seed": seed},
            partial(_error, table, kind, index, order, seed, **setting),
            inputs=table,
            needs=needs,
            sources=_SOURCES if method == OURS else [approximate.__module__],
        )
        for (name, table), (method, (kind, known, needs)) in product(
            tables.items(), methods.items()
        )
        for index, order, seed in product(known, (2, 3), range(seeds))
        for setting in ([{}] if method == OURS else PAIRING)
    ]
    cell = ["index", "order", "family"]
    runs = at_best(session.run("Indices", units), cell).dropna(subset="error")
    table = runs.groupby([*cell, "method"])["error"].agg(geometric_mean).unstack()
    table["times lower than the best peer"] = table.drop(columns=OURS).min(axis=1) / table[OURS]
    return table.groupby(["index", "order"]).agg(geometric_mean)


def _error(table: Floats, peer: str, index: Any, order: int, seed: int, **options: Any) -> Record:
    game = table_problem({}, table - table[0]).game
    if not peer:
        found = GemFix(budget=BUDGET, seed=seed).solve(game).interaction_index(index, order)
    else:

        def value(coalitions: Masks) -> Floats:
            return game(np.atleast_2d(coalitions) > 0.5)[:, 0]

        options |= {} if peer == "RegressionFSII" else {"index": index}
        options |= {"top_order": True} if index == "FSII" and peer.endswith("IQ") else {}
        with warnings.catch_warnings(action="ignore"):
            found = approximate(
                peer, value, game.n_players, BUDGET, seed, max_order=order, **options
            )
    values = np.array([found[players] for players in combinations(range(game.n_players), order)])
    return {"error": relative_error(values, top_order(table, index, order))}


def reliability(
    session: Session, tables: Mapping[str, Floats], budgets: Sequence[int], repeats: int
) -> pd.DataFrame:
    """By family and budget, for `repeats` seeds of each table and rows of each model."""
    problems = [
        table_problem({"family": name}, table, seed)
        for (name, table), seed in product(tables.items(), range(repeats))
    ]
    problems += [] if session.size == "quick" else _of_models(session, repeats)
    units = [
        Unit(
            {**problem.labels, "problem": problem.key, "seed": problem.seed},
            partial(_judge, problem, budgets),
            inputs=budgets,
            sources=_SOURCES,
        )
        for problem in problems
    ]
    runs = session.run("Intervals and plots", units)
    columns = ["error", "pairs covered", "triples covered", "right sign", "top five in top ten"]
    return runs.groupby(["evaluations", "family"])[columns].mean()


def _of_models(session: Session, n_rows: int) -> Iterator[Problem]:
    for kind, name in MODELS.items():
        try:
            frame, target = models.prepared(name, session.data)
        except data.DataError as error:
            session.skip(kind, {}, f"no data: {error}")
            continue
        features = frame.to_numpy()
        model, _ = models.train(kind, features[_HELD_OUT:], target[_HELD_OUT:])
        for size, row in product(BACKGROUNDS, range(n_rows)):
            labels = {"family": f"{kind}, background of {size}"}
            background = features[_HELD_OUT + row * size :][:size]
            yield from Problem.of_rows(labels, model, features[[row]], background, seed=row)


def _judge(problem: Problem, budgets: Sequence[int]) -> list[Record]:
    game, count = problem.game, problem.game.n_players
    table = game(all_coalitions(count))[:, 0]
    mobius, rounding = truth.mobius_of_table(table), 1e-7 * np.ptp(table)
    records: list[Record] = []
    exact = {order: top_order(table, "k-SII", order) for order in (2, 3)}
    pairs: dict = dict(zip(combinations(range(count), 2), exact[2], strict=True))
    for budget in budgets:
        result = GemFix(budget=budget, seed=problem.seed).solve(game).single()
        record: dict[str, float] = {"evaluations": budget}
        for order, name in ((3, "triples"), (2, "pairs")):
            index = result.interaction_index("k-SII", order, min_order=order)
            values, std = np.array(
                [index.term(key)[1:] for key in combinations(range(count), order)]
            ).T
            off = np.abs(values - exact[order])
            if (estimated := np.maximum(std, off) > rounding).any():
                record[f"{name} covered"] = np.mean((off <= 1.96 * std)[estimated])
        if np.abs(exact[2]).max() > rounding:
            record["error"] = relative_error(values, exact[2])
        if (drawn := summarise(result).pruned(0.01, 20)).terms:
            listed = drawn.index == LISTED
            true = np.array(
                [mobius[_place(t.players)] if listed else pairs[t.players] for t in drawn.terms]
            )
            rivals = mobius[all_coalitions(count).sum(1) > 1] if listed else exact[2]
            record["right sign"] = np.mean(true * [term.value for term in drawn.terms] > 0)
            tenth = np.sort(np.abs(rivals))[-10]
            record["top five in top ten"] = np.mean(np.abs(true[:5]) >= tenth - rounding)
        records.append(record)
    return records


def stability(session: Session, n_rows: int) -> pd.DataFrame:
    """For each model: how many of the ten strongest pairs over the rows two budgets share."""
    kinds = ["boosting probability", "deep network probability"]
    units = [
        Unit(
            {"family": kind, "rows": n_rows},
            partial(_shared, session, kind, n_rows),
            sources=_SOURCES,
        )
        for kind in kinds
    ]
    return session.run("Many rows", units).reindex(columns=["family", "rows", "shared"])


def _shared(session: Session, kind: str, n_rows: int) -> Record:
    frame, target = models.prepared("german_credit", session.data)
    features = frame.to_numpy()
    model, _ = models.train(kind, features[_HELD_OUT:], target[_HELD_OUT:])
    problems = Problem.of_rows({}, model, features[:n_rows], features[-max(BACKGROUNDS) :])
    tops = []
    for budget in (128, 2048):
        results = Results([GemFix(budget=budget).solve(problem.game) for problem in problems])
        tops.append(set(results.interaction_index(min_order=2)["term"][:10]))
    return {"shared": len(tops[0] & tops[1])}


def _place(players: Sequence[int]) -> int:
    return sum(2**player for player in players)
