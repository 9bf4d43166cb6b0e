"""Figure 3 of the GEM-FIX paper: Shapley values of random forests on five tables."""

from gemfix_bench.measure import units_for
from gemfix_bench.report import Curves, Report
from gemfix_bench.scores import at_best, geometric_mean, score
from gemfix_bench.session import Session
from gemfix_bench.suites._forests import forests
from gemfix_bench.suites._paper import SHAPLEY_METHODS, by_method, named, standings


def run(session: Session) -> Report:
    budgets = session.pick(
        quick=[32], default=[32, 64, 128, 256], full=[2**k for k in range(5, 12)]
    )
    problems, truths, description = forests(session)
    methods = named(SHAPLEY_METHODS)
    units = [
        unit
        for problem in problems
        for unit in units_for(
            problem, methods, [n for n in budgets if n < 2 ** int(problem.game.active.sum())], 1
        )
    ]
    runs = at_best(score(session.run("Forests", units), truths), ["table", "budget"])
    return Report(
        "Random forests on five tables",
        standings(by_method(runs, "error", ["table", "budget"], geometric_mean), "error"),
        f"{description} Errors are relative L2 errors, pooled by geometric mean. A case is a table "
        "at one budget, and budgets that cover every coalition are left out.",
        {
            "Error against evaluations": Curves(
                runs, "budget", "error", spread="row", panels="table"
            ),
            "Error by table": by_method(runs, "error", "table", geometric_mean),
            "Error by evaluations": by_method(runs, "error", "budget", geometric_mean),
            "CPU seconds per row, by evaluations": by_method(runs, "seconds", "budget"),
        },
    )
