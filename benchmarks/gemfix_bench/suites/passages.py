"""Which passages a language model's answer rests on: against Captum's LLMAttribution, in time."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from gemfix_bench.methods import OURS
from gemfix_bench.report import Curves, Report
from gemfix_bench.scores import geometric_mean, relative_error
from gemfix_bench.session import Session
from gemfix_bench.suites import _passages
from gemfix_bench.suites._passages import Question, load
from gemfix_bench.timing import SOURCES
from gemfix_bench.timing.clock import seconds_of
from gemfix_bench.truth import look_up
from gemfix_bench.units import Record, Unit, missing
from gemfix_plugins import GemFix
from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.coalitions import all_coalitions
from gemfix_plugins.results import Result

TITLE = "Passages behind an answer"
NEEDS = ("captum", "torch", "transformers")
PEERS = ("KernelShap", "ShapleyValueSampling")
BUDGETS = (16, 24, 32, 40, 48, 64, 96, 128, 192, 256)
MODES = {
    "one pass": {"forward_in_tokens": False},
    "token by token, cached": {"use_cached_outputs": True},
    "token by token": {"use_cached_outputs": False},
}
METHOD = """{model} answers each question from its passages, and the game is the answer's \
log-probability. The truth is a table of every coalition, checked against Captum's own forward \
function. Errors are geometric means over {seeds} seeds, with the model replaced by that table. \
The error to reach is that of Captum's better estimator at {orderings} orderings or as many \
evaluations, and GEM-FIX gets the least budget of {budgets} that reaches it. Both are then timed \
from end to end on the model, Captum in the quickest of its three modes."""


def run(session: Session) -> Report:
    if absent := missing(NEEDS):
        return Report(TITLE, [f"Nothing ran. It needs: pip install {' '.join(absent)}"], "", {})
    seeds = session.pick(quick=2, default=20, full=100)
    orderings = session.pick(quick=(2,), default=(25, 8, 100), full=(25, 8, 100))  # first: timed
    questions = _passages.QUESTIONS[: session.pick(quick=1, default=2, full=None)]
    model = _passages.MODEL

    def measured(title: str, question: Question, work: Callable[..., Any], *given: Any) -> Any:
        sources = () if work is _passages.tabulate else (*SOURCES, _passages.__name__)
        labels = {"question": question.name}
        unit = Unit(labels, partial(work, *given), (work.__name__, given), NEEDS, sources)
        return session.run(title, [unit])

    modes = measured("Modes", questions[0], time_modes, model, questions[0])
    quickest = modes.loc[modes["seconds"].idxmin(), "mode"]
    curves, reached, races = [], [], []
    for question in questions:
        runs = measured("Truth", question, _passages.tabulate, model, question)
        table = np.array(runs.pop("table")[0])
        curves.append(measured("Errors", question, errors, question, table, orderings, seeds))
        counts = [_evaluations(count, question) for count in orderings]
        matches = [_match(curves[-1], count) for count in counts]
        reached += matches
        races.append(
            measured("Times", question, race, model, question, table, matches[0], quickest)
        )
    matched = pd.DataFrame(reached).set_index(["question", "its evaluations"]).sort_index()
    times = pd.concat(races).set_index("question").drop(columns=["part", "status"])
    return Report(
        TITLE,
        _verdict(times, pd.DataFrame(reached[:: len(orderings)])),
        METHOD.format(model=model, seeds=seeds, orderings=orderings[0], budgets=BUDGETS),
        {
            "Time to one error": times,
            "Evaluations to one error": matched,
            "Relative error": Curves(pd.concat(curves), "evaluations", "error", panels="question"),
            "Captum's modes, on one ordering": modes.set_index("mode")[["seconds"]],
        },
    )


def errors(question: Question, table: Floats, orderings: tuple[int, ...], seeds: int) -> Any:
    """A record per method, budget and seed, on the table."""
    import torch
    from captum import attr

    size, truth, records = len(question.passages), _exact(table), []

    def forward(present: Any) -> Any:
        return torch.tensor(look_up(table, present).sum(1), dtype=torch.float32)

    for seed in range(seeds):
        for count in orderings:
            evaluations = _evaluations(count, question)
            for peer in PEERS:
                with torch.random.fork_rng():
                    torch.manual_seed(seed)
                    options = _peer_options(peer, evaluations, size)
                    values = getattr(attr, peer)(forward).attribute(torch.ones(1, size), **options)
                error = relative_error(values[0].numpy(), truth.values)
                records.append(
                    {"method": peer, "evaluations": evaluations, "seed": seed, "error": error}
                )
        for budget in BUDGETS:
            method = GemFix(budget=budget, seed=seed)
            total = method.explain_game(partial(look_up, table), size).total()
            labels = {"method": OURS, "evaluations": budget, "seed": seed}
            records.append(labels | _scores(total, truth, question))
    return records


def time_modes(name: str, question: Question) -> list[Record]:
    explain = partial(_captums, name, question, PEERS[1], _evaluations(1, question))
    _captums_forward(name, question, np.ones(len(question.passages)))  # loads and warms up
    return [{"mode": mode, "seconds": seconds_of(partial(explain, mode))} for mode in MODES]


def race(name: str, question: Question, table: Floats, match: Record, mode: str) -> Record:
    """One real call of each side, and how far the table is from Captum's own scores."""
    import gemfix_captum

    (model, tokenizer), truth, found = load(name), _exact(table), {}
    some = np.random.default_rng(0).permutation(all_coalitions(len(question.passages)))[:4]
    scores = [_captums_forward(name, question, coalition) for coalition in some]

    def theirs() -> None:
        found["peer"] = _captums(name, question, match["peer"], match["its evaluations"], mode)

    def ours() -> None:
        method = gemfix_captum.LLMAttribution(gemfix_captum.GemFix(model), tokenizer)
        prompt, budget = question.prompt(tokenizer), int(match["our evaluations"])
        found[OURS] = method.attribute(prompt, question.answer, n_samples=budget).seq_attr

    their_seconds, our_seconds = seconds_of(theirs), seconds_of(ours)
    return {
        "peer": match["peer"],
        "its seconds": their_seconds,
        "our seconds": our_seconds,
        "times sooner": their_seconds / our_seconds,
        "its error in that call": relative_error(found["peer"].numpy(), truth.values),
        "our error in that call": relative_error(found[OURS].numpy(), truth.values),
        "the pair is truly strongest": _strongest_pair(truth) == question.redundant,
        "table's largest difference": np.abs(scores - look_up(table, some)).max(),
    }


def _match(runs: pd.DataFrame, evaluations: int) -> Record:
    """The better peer at so many evaluations, and our least budget that does as well, if any."""
    means = runs.groupby(["method", "evaluations"])["error"].agg(geometric_mean)
    peers, ours = means[list(PEERS)].xs(evaluations, level=1), means[OURS]
    budget = ours.index[ours <= peers.min()].min() if ours.min() <= peers.min() else BUDGETS[-1]
    own = runs[(runs["method"] == OURS) & (runs["evaluations"] == budget)]
    return {
        "question": runs["question"].iloc[0],
        "peer": peers.idxmin(),
        "its evaluations": evaluations,
        "its error": peers.min(),
        "our evaluations": budget,
        "our error": ours[budget],
        **own[["coverage", "strongest pair", "first term"]].astype(float).mean(),
    }


def _verdict(times: pd.DataFrame, matches: pd.DataFrame) -> list[str]:
    sooner, short = times["times sooner"], matches[matches["our error"] > matches["its error"]]
    return [
        f"{OURS} reaches the error of Captum's better estimator {geometric_mean(sooner):.1f} times "
        f"sooner, from {sooner.min():.1f} to {sooner.max():.1f}.",
        "At that budget, the two passages that each give the answer are the strongest pair in "
        f"{matches['strongest pair'].mean():.0%} of runs.",
        *(f"On {name!r} no budget reaches that error." for name in short["question"]),
    ]


def _scores(total: Result, truth: Result, question: Question) -> dict[str, Any]:
    assert total.std is not None
    return {
        "error": relative_error(total.values, truth.values),
        "coverage": np.mean(np.abs(total.values - truth.values) <= 1.96 * total.std + 1e-9),
        "strongest pair": _strongest_pair(total) == question.redundant,
        "first term": next(iter(total.interactions), None) == question.redundant,
    }


def _strongest_pair(result: Result) -> tuple[int, int]:
    """By the Shapley interaction index."""
    return max(combinations(range(result.n_players), 2), key=lambda at: abs(result.pairwise[at]))


def _exact(table: Floats) -> Result:
    size = len(table).bit_length() - 1
    return GemFix(budget=len(table)).explain_game(partial(look_up, table.sum(1)), size)


def _evaluations(orderings: int, question: Question) -> int:
    return 1 + orderings * len(question.passages)


def _peer_options(peer: str, evaluations: int, size: int) -> dict[str, int]:
    return {"n_samples": int(evaluations if peer == "KernelShap" else evaluations // size)}


def _captums(name: str, question: Question, peer: str, evaluations: int, mode: str) -> Any:
    import torch
    from captum import attr

    model, tokenizer = load(name)
    method = attr.LLMAttribution(getattr(attr, peer)(model), tokenizer)
    options = MODES[mode] | _peer_options(peer, evaluations, len(question.passages))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return method.attribute(question.prompt(tokenizer), question.answer, **options).seq_attr


def _captums_forward(name: str, question: Question, coalition: Any) -> Floats:
    import torch
    from captum import attr

    model, tokenizer = load(name)
    method = attr.LLMAttribution(attr.ShapleyValues(model), tokenizer)
    prompt, present = question.prompt(tokenizer), torch.tensor(coalition[None])
    answer = method._get_target_tokens(prompt, question.answer)
    with torch.no_grad():
        return method._forward_func_by_seq(present, prompt, answer)[0, 1:].numpy()
