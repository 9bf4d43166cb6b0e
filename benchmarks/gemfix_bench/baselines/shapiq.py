"""shapiq's estimators. Most came with shapiq 1.8, which needs Python 3.12."""

from collections.abc import Callable
from functools import partial
from typing import Any

from joblib import parallel_config

from gemfix_bench.methods import Estimator, Method, hookimpl, on_active_players
from gemfix_plugins.arrays import Floats

RECENT = "shapiq>=1.8"
PAIRING = ({"pairing_trick": True}, {"pairing_trick": False})
_PROXIES = ({"proxy_model": "linear"}, {"proxy_model": "lightgbm"})
_EVALUATIONS_PER_TERM = ({"interaction_factor": 10}, {"interaction_factor": 4})


@hookimpl
def gemfix_baselines() -> dict[str, Method]:
    paired = partial(Method, needs=["shapiq"], settings=PAIRING)
    return {
        "Unbiased KernelSHAP": paired(_estimator("UnbiasedKernelSHAP")),
        "LeverageSHAP": paired(_estimator("LeverageSHAP"), needs=[RECENT]),
        "RegressionMSR": Method(
            _estimator("RegressionMSR", index="SV"),
            needs=[RECENT, "xgboost", "lightgbm"],
            settings=PAIRING + _PROXIES,
        ),
        "OddSHAP": Method(
            _estimator("OddSHAP"), needs=[RECENT, "lightgbm"], settings=_EVALUATIONS_PER_TERM
        ),
        "ProxySHAP": paired(
            _estimator("ProxySHAP", index="SV", max_order=1),
            _pairs("ProxySHAP"),
            needs=[RECENT, "xgboost"],
        ),
        "ProxySPEX": Method(
            _estimator("ProxySPEX", index="SV", max_order=1),
            _pairs("ProxySPEX"),
            needs=["shapiq", "lightgbm"],
            slow=True,  # it searches a grid of proxies
        ),
        "ShaplEIG": Method(
            _estimator("ShaplEIG", show_progress=False),
            needs=[RECENT, "botorch"],
            slow=True,
            on_request=True,
        ),
        "KernelSHAP-IQ": paired(pairs=_pairs("KernelSHAPIQ")),
        "SVARM-IQ": paired(pairs=_pairs("SVARMIQ")),
    }


def approximate(
    name: str, value: Callable, count: int, budget: int, seed: int, **options: Any
) -> Any:
    """The ``InteractionValues`` of the approximator of this `name`."""
    from shapiq import approximator

    if options.get("proxy_model") == "lightgbm":
        from lightgbm import LGBMRegressor

        # The one that shapiq would make takes every core, and its threads' waiting counts as time.
        options["proxy_model"] = LGBMRegressor(n_jobs=1, verbose=-1, random_state=seed)
    peer = getattr(approximator, name)(n=count, random_state=seed, **options)
    with parallel_config(backend="sequential"):  # the time of worker processes would go uncounted
        return peer.approximate(budget, value)


def _estimator(name: str, **options: Any) -> Estimator:
    def top_order(value: Callable, count: int, budget: int, seed: int, **setting: Any) -> Floats:
        found = approximate(name, value, count, budget, seed, **options, **setting)
        return found.get_n_order_values(options.get("max_order", 1))

    return on_active_players(top_order)


def _pairs(name: str) -> Estimator:
    return _estimator(name, index="SII", max_order=2)
