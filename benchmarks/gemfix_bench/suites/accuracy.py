"""Shapley error against today's best estimators, on games and on tables of 8 to 100 features."""

from gemfix_bench import data, overview, ratios
from gemfix_bench.families import GAME_TABLE, Family, build_problems
from gemfix_bench.report import Report
from gemfix_bench.session import Session

BUDGETS = (128, 512, 2048)
ONE_BASELINE = (
    *(Family(GAME_TABLE, name) for name in data.GAMES),
    Family("forest", "california"),
    Family("network", "california"),
    Family("kernel machine", "diabetes"),
    Family("boosting", "bike_day"),
    Family("forest", "wine_quality"),
    Family("deep network probability", "wine_quality"),
    Family("boosting probability", "australian_credit"),
    Family("network", "australian_credit"),
    Family("forest probability", "german_credit"),
    Family("kernel machine", "german_credit"),
    Family("boosting", "german_credit one-hot"),
    Family("logistic probability", "german_credit one-hot"),
    Family("forest", "reviews 50"),
    Family("network", "reviews 50"),
    Family("boosting", "reviews 100"),
    Family("logistic probability", "reviews 100"),
    Family("forest probability", "breast_cancer"),
    Family("kernel machine", "breast_cancer"),
    Family("boosting", "digits"),
    Family("network", "digits"),
    Family("forest", "communities_crime"),
    Family("kernel machine", "communities_crime"),
)
WITH_BACKGROUND = (
    Family("boosting", "california", 100),
    Family("forest", "diabetes", 100),
    Family("kernel machine", "bike_day", 50),
    Family("network", "wine_quality", 100),
    Family("boosting probability", "adult", 50),
    Family("deep network probability", "australian_credit", 100),
    Family("forest probability", "german_credit", 50),
    Family("logistic probability", "german_credit one-hot", 100),
    Family("forest", "reviews 50", 50),
    Family("kernel machine", "reviews 50", 50),
    Family("network", "breast_cancer", 50),
    Family("forest", "digits", 50),
    Family("boosting", "communities_crime", 50),
)
ROW_BY_ROW = {
    "Sampling SHAP": ["Sampling SHAP"],
    "the best peer run row by row": [
        "Permutation per row",
        "LeverageSHAP per row",
        "OddSHAP per row",
    ],
}
SMALL = (
    Family("forest", "breast_cancer"),
    Family("boosting", "breast_cancer"),
    Family("network", "breast_cancer"),
    Family("kernel machine", "breast_cancer"),
)


def run(session: Session) -> Report:
    small = session.size == "quick"
    budgets = BUDGETS[:2] if small else BUDGETS
    rows = session.pick(quick=1, default=6, full=30)
    problem_set = build_problems(session, SMALL if small else ONE_BASELINE, rows)
    verdict, sections = ratios.against_the_best(
        session, "Games and one baseline", problem_set, budgets
    )

    table_rows = session.pick(quick=1, default=4, full=20)
    problem_set = build_problems(
        session, WITH_BACKGROUND[1:2] if small else WITH_BACKGROUND, table_rows
    )
    more = ratios.against_the_best(
        session, "50 to 100 background rows", problem_set, budgets, beside=ROW_BY_ROW
    )
    method = (
        f"{overview.RULES} {ratios.RULES} Rows per family, each with its own seed: {rows}, or "
        f"{table_rows} against a background. Peers get the game averaged over the background, as "
        "their users would run them; Sampling SHAP draws single rows instead. "
        "Run row by row, a peer explains each background row with fresh coalitions, and the mean "
        "is taken. The true values are exact."
    )
    return Report("Against the best estimators", verdict + more[0], method, sections | more[1])
