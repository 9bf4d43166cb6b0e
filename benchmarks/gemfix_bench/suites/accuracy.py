"""Shapley error against today's best estimators, on games and on tables of 8 to 100 features."""

from collections.abc import Sequence

from gemfix_bench import data, overview, ratios
from gemfix_bench.families import GAME_TABLE, Family, build_problems
from gemfix_bench.report import Report, Sections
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
NEW = (
    Family("boosting", "schools"),
    Family("network", "schools"),
    Family("logistic probability", "schools"),
    Family("forest", "friedman 25"),
    Family("kernel machine", "friedman 25"),
    Family("forest probability", "shells 40"),
    Family("network", "shells 40"),
)
NEW_WITH_BACKGROUND = (
    Family("forest probability", "schools", 50),
    Family("kernel machine", "schools", 50),
    Family("logistic probability", "friedman 25", 50),
    Family("boosting", "shells 40", 50),
)
"""These two groups were first run after the last tuning. Do not tune on them."""
SMALL = (
    Family("forest", "breast_cancer"),
    Family("boosting", "breast_cancer"),
    Family("network", "breast_cancer"),
    Family("kernel machine", "breast_cancer"),
)


def run(session: Session) -> Report:
    rows, table_rows = session.pick(quick=(1, 1), default=(4, 2), full=(30, 20))
    one, several = "Games and one baseline", "50 to 100 background rows"
    parts: dict[str, tuple[Sequence[Family], int]] = {
        one: (ONE_BASELINE, rows),
        several: (WITH_BACKGROUND, table_rows),
        "New problems, one baseline": (NEW, rows),
        "New problems, 50 background rows": (NEW_WITH_BACKGROUND, table_rows),
    }
    budgets: Sequence[int] = BUDGETS
    if session.size == "quick":
        parts, budgets = {one: (SMALL, 1), several: (WITH_BACKGROUND[1:2], 1)}, BUDGETS[:2]
    verdict: list[str] = []
    sections: Sections = {}
    for title, part in parts.items():
        found = ratios.against_the_best(session, title, build_problems(session, *part), budgets)
        verdict += found[0]
        sections |= found[1]
    method = (
        f"{overview.RULES} {ratios.RULES} Rows per family, each with its own seed: {rows}, or "
        f"{table_rows} against a background. Run row by row, a peer explains each background row "
        "with fresh coalitions, and the mean is taken. The true values are exact."
    )
    return Report("Against the best estimators", verdict, method, sections)
