"""How often the top five features agree across seeds: gemfix_lime against lime at 5× the rows."""

import io
import math
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from lime.lime_image import LimeImageExplainer
from lime.lime_tabular import LimeTabularExplainer
from lime.lime_text import LimeTextExplainer
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gemfix_bench import data
from gemfix_bench.report import Report
from gemfix_bench.session import Session
from gemfix_bench.timing import SOURCES
from gemfix_bench.units import Unit
from gemfix_lime import Explainer
from gemfix_plugins.arrays import Floats

TOP = 5
METHOD = """Each instance is explained with several seeds. "same five" is the share of pairs of \
seeds that name the same top five features, and "shared" is how many they have in common. "error" \
is relative to a long run of permutations over lime's own draws."""


@dataclass(frozen=True)
class Problem:
    name: str
    explainer: Callable[..., Any]
    model: Callable[[Any], Floats]
    instances: Any
    options: dict[str, Any] = field(default_factory=dict)


def network() -> MLPClassifier:
    return MLPClassifier((32,), learning_rate_init=0.01, alpha=0.1, max_iter=2000, random_state=0)


def problems(session: Session) -> Iterator[Problem]:
    """The quick run keeps to the data that scikit-learn brings."""
    quick, tables = session.size == "quick", {"breast cancer": load_breast_cancer(return_X_y=True)}
    tables["wine"] = load_wine(return_X_y=True)
    for name in () if quick else ("australian_credit", "heart"):
        features, target = data.supervised(name, session.data)
        whole = features.notna().all(axis=1)
        tables[name.replace("_", " ")] = features[whole].to_numpy(float), target[whole] > 0
    for name, (X, y) in tables.items():
        models = {
            "forest": RandomForestClassifier(50, max_depth=8, random_state=0),
            "network": make_pipeline(StandardScaler(), network()),
        }
        for family, model in models.items():
            predict = model.fit(X, y).predict_proba
            yield Problem(f"{name}, {family}", partial(LimeTabularExplainer, X), predict, X[5::40])
    X, y = load_digits(return_X_y=True)
    digits = network().fit(X / 16, y == 3)
    segments = np.arange(64).reshape(8, 8) // 2
    yield Problem(
        "digit images, network",
        LimeImageExplainer,
        lambda images: digits.predict_proba(images[..., 0].reshape(-1, 64)),
        X[y == 3].reshape(-1, 8, 8) / 16,
        {"segmentation_fn": lambda _: segments, "hide_color": 0, "batch_size": 1000},
    )
    if not quick:
        reviews = data.table("sentiment_imdb", session.data)
        texts = reviews["text"]
        reader = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(C=30))
        long = texts[texts.str.split().str.len().between(25, 35)].tolist()
        predict = reader.fit(texts, reviews["label"]).predict_proba
        yield Problem("film reviews, bigrams", LimeTextExplainer, predict, long)


def top_features(problem: Problem, explainer: Any, instance: Any, rows: int) -> frozenset[int]:
    with redirect_stderr(io.StringIO()):  # lime's image explainer always draws a bar
        exp = explainer.explain_instance(
            instance, problem.model, top_labels=None, num_samples=rows, **problem.options
        )
    return frozenset(feature for feature, _ in exp.local_exp[1][:TOP])


def sampler_values(problem: Problem, row: Floats, walks: int) -> Floats:
    """Shapley values against lime's own draws, from a random order of the features per draw."""
    drawn: list[Floats] = []

    def record(rows: Floats) -> Floats:
        drawn.append(rows[1:])
        return problem.model(rows)

    problem.explainer(random_state=0).explain_instance(row, record, num_samples=walks + 1)
    turns = np.random.default_rng(0).random(drawn[0].shape).argsort(1)
    steps = [problem.model(np.where(turns < k, row, drawn[0]))[:, 1] for k in range(len(row) + 1)]
    return np.take_along_axis(np.diff(steps, axis=0).T, turns, axis=1).mean(0)


def measure(problem: Problem, instance: Any, rows: int, seeds: int) -> dict[str, float]:
    found = {}
    for name, factor in (("gemfix_lime", 1), ("lime", 5)):
        explainers = [problem.explainer(random_state=seed) for seed in range(seeds)]
        if name == "gemfix_lime":
            explainers = [Explainer(lime, seed=seed) for seed, lime in enumerate(explainers)]
        start = time.process_time()
        tops = [top_features(problem, each, instance, factor * rows) for each in explainers]
        found[f"{name} seconds"] = (time.process_time() - start) / seeds
        found[f"{name} same five"] = float(np.mean([a == b for a, b in combinations(tops, 2)]))
        found[f"{name} shared"] = float(np.mean([len(a & b) for a, b in combinations(tops, 2)]))
    if isinstance(problem.explainer(), LimeTabularExplainer):
        truth = sampler_values(problem, instance, min(10 * rows, 10_000))
        exp = Explainer(problem.explainer()).explain_instance(
            instance, problem.model, num_samples=rows
        )
        found["error"] = math.dist(exp.results[1].values, truth) / math.hypot(*truth)
    return found


def run(session: Session) -> Report:
    budgets = [200] if session.size == "quick" else [1000, 5000]
    instances, seeds = session.pick(quick=(1, 2), default=(3, 5), full=(4, 20))
    units = [
        Unit(
            {"rows": rows, "problem": problem.name, "instance": at},
            partial(measure, problem, instance, rows, seeds),
            (instance, seeds),
            ["lime"],
            SOURCES,
        )
        for problem in problems(session)
        for rows in budgets
        for at, instance in enumerate(problem.instances[:instances])
    ]
    runs, sections, verdict = session.run("Instances", units), {}, []
    for rows, part in runs.drop(columns="instance").groupby("rows"):
        table = part.drop(columns="rows").groupby("problem", sort=False).mean(numeric_only=True)
        table["time, lime / gemfix_lime"] = table.pop("lime seconds") / table["gemfix_lime seconds"]
        table.loc["mean"] = mean = table.mean()
        sections[title := f"{rows:,} rows against lime's {5 * rows:,}"] = table
        verdict.append(
            f"With {title}, two seeds name the same top five {mean['gemfix_lime same five']:.0%} "
            f"of the time, against {mean['lime same five']:.0%}."
        )
    return Report("Through lime: agreement between seeds", verdict, METHOD, sections)
