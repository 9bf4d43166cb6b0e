"""The contest with today's best, from 8 to 1,000 players and 64 to 8,192 evaluations."""

from gemfix_bench.families import Family, ProblemSet, build_problems
from gemfix_bench.methods import all_methods
from gemfix_bench.overview import overview
from gemfix_bench.ratios import against_the_best
from gemfix_bench.report import Report
from gemfix_bench.session import Session
from gemfix_bench.suites import accuracy

PER_PLAYER = (0.5, 1, 2, 4, 8)
MANY_PLAYERS = (
    Family("boosting", "synthetic 300"),
    Family("kernel machine", "synthetic 300"),
    Family("forest", "reviews 300"),
    Family("network", "reviews 300"),
    Family("logistic probability", "reviews 500"),
)
MOST_PLAYERS = (Family("boosting", "reviews 1000"), Family("network", "synthetic 1000"))
BUDGETS = (64, 128, 512, 2048, 8192)
EVERY_METHOD = (
    Family("boosting", "german_credit", 25),
    Family("network", "reviews 25", 25),
)


def run(session: Session) -> Report:
    small, first = session.size == "quick", accuracy.run(session)

    rows = session.pick(quick=1, default=1, full=10)
    problem_set = build_problems(session, MANY_PLAYERS[:1], 1) if small else _wide(session, rows)
    levels = PER_PLAYER[: session.pick(quick=2, default=4, full=None)]
    many = against_the_best(session, "300 to 1,000 players", problem_set, levels, per_player=True)
    verdict, sections = [*first.verdict, *many[0]], {**first.sections, **many[1]}

    problem_set = build_problems(session, accuracy.SMALL[:1] if small else EVERY_METHOD, rows)
    if problem_set.problems:
        budgets, seeds = BUDGETS[:2] if small else BUDGETS, session.pick(quick=1, default=2, full=5)
        sections |= overview(session, problem_set, all_methods(), budgets, seeds)[1]
    shown = "; ".join(dict.fromkeys(problem.labels["family"] for problem in problem_set.problems))
    method = (
        f"{first.method} Rows per family of 1,000 players: {rows}, and twice that for 300 to 500."
    ) + f" The last sections show every method on: {shown}." * bool(shown)
    return Report("The contest with today's best", verdict, method, sections)


def _wide(session: Session, rows: int) -> ProblemSet:
    """The peers take minutes on each row of 1,000 players, so there are fewer of those."""
    many, most = (
        build_problems(session, MANY_PLAYERS, 2 * rows),
        build_problems(session, MOST_PLAYERS, rows),
    )
    return ProblemSet(many.problems + most.problems, many.truths | most.truths)
