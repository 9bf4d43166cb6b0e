"""Every method on four models, with nothing to download."""

from gemfix_bench.families import Family, build_problems
from gemfix_bench.methods import all_methods
from gemfix_bench.overview import RULES, overview
from gemfix_bench.report import Report
from gemfix_bench.session import Session

FAMILIES = (
    Family("boosting", "breast_cancer", 50),
    Family("forest probability", "breast_cancer", 50),
    Family("network", "digits", 25),
    Family("kernel machine", "digits", 25),
)


def run(session: Session) -> Report:
    rows, seeds = session.pick(quick=(1, 1), default=(1, 3), full=(10, 5))
    budgets = session.pick(quick=[128], default=[128, 512, 2048], full=[128, 512, 2048, 8192])
    problem_set = build_problems(session, FAMILIES, rows)
    verdict, sections = overview(session, problem_set, all_methods(), budgets, seeds)
    names = "; ".join(family.name for family in FAMILIES)
    method = (
        f"The problems, with their background rows: {names}. Their true values are exact. {RULES} "
        "GEM-FIX was tuned on other models of these two tables; the contest suite has others."
    )
    return Report("Every method, side by side", verdict, method, sections)
