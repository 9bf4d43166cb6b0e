"""Figures 4 and 5 of the GEM-FIX paper: masking the least important tokens of reviews, and time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from gemfix_bench import data
from gemfix_bench.measure import units_for
from gemfix_bench.problems import Problem
from gemfix_bench.report import Curves, Report
from gemfix_bench.scores import at_best, removal
from gemfix_bench.session import Session
from gemfix_bench.suites._paper import ALL_METHODS, by_method, finished, named, standings
from gemfix_bench.suites._sentiment import MODEL, Sentiment
from gemfix_bench.units import Record, Unit, missing
from gemfix_bench.wording import counted

TITLE = "Sentiment of reviews"
NEEDS = ("torch", "transformers")
SITES = ("imdb", "yelp", "amazon")
FEWEST_TOKENS, MOST_TOKENS = 25, 35
SHARES = np.arange(1, 10) / 10


def run(session: Session) -> Report:
    if absent := missing(NEEDS):
        return Report(TITLE, [f"Nothing ran. It needs: pip install {' '.join(absent)}"], "", {})
    n_texts = session.pick(quick=1, default=2, full=50)
    budget = session.pick(quick=32, default=500, full=500)
    model, methods = Sentiment(), named(ALL_METHODS)
    units = [
        replace(
            unit,
            work=partial(_explain_and_mask, unit, problem, model),
            needs=[*unit.needs, *NEEDS],
            sources=[*unit.sources, units_for.__module__, Sentiment.__module__],
        )
        for problem in _problems(session, model, n_texts)
        for unit in units_for(problem, methods, [budget], 1)
    ]
    runs = session.run("Reviews", units)
    runs["mean change"] = finished(runs, "change")["change"].map(np.mean)
    runs = at_best(runs, ["reviews"], "mean change", "mean")
    curves = finished(runs, "masked", "change").explode(["masked", "change"]).infer_objects()
    changes, seconds = by_method(curves, "change", "reviews"), by_method(runs, "seconds", "reviews")
    return Report(
        TITLE,
        [*standings(changes, "change in output"), *standings(seconds, "time")],
        f"{MODEL} reads {counted(n_texts, 'sentence')} of {FEWEST_TOKENS} to {MOST_TOKENS} tokens "
        f"from each set of reviews, and each method gets {budget} evaluations. Then the tokens "
        "with the smallest values are masked, and the change is how far the probability of "
        "'positive' moves. The network reads each input once, but every method pays its time.",
        {
            "Change against the share masked": Curves(
                curves, "masked", "change", spread="text", panels="reviews", log=""
            ),
            "Mean change, from 10% to 90% masked": changes,
            "CPU seconds per text": seconds,
        },
    )


def _problems(session: Session, model: Sentiment, n_texts: int) -> Iterator[Problem]:
    for site in SITES[: session.pick(quick=1, default=None, full=None)]:
        texts = data.table(f"sentiment_{site}", session.data)["text"].sample(frac=1, random_state=0)
        fitting = (
            t for t in map(model.tokens, texts) if FEWEST_TOKENS <= len(t) - 2 <= MOST_TOKENS
        )
        for number, tokens in enumerate(islice(fitting, n_texts)):
            labels = {"reviews": site, "text": number}
            yield Problem.of_function(labels, partial(model, tokens), len(tokens) - 2, seed=number)


def _explain_and_mask(explain: Unit, problem: Problem, model: Sentiment) -> Record:
    model.spared = 0
    found = dict(explain.work())  # type: ignore[arg-type]
    found["seconds"] += model.spared
    counts = np.rint(np.r_[0, SHARES] * problem.game.n_players).astype(int)
    whole, *masked = removal(problem, found["values"], counts)
    return found | {"masked": SHARES, "change": np.abs(np.subtract(masked, whole))}
