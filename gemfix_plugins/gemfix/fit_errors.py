"""What each kind of fit leaves unknown about interaction indices, as a `FitErrors`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix import tuning
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.gemfix.gp import Posterior, capacity
from gemfix_plugins.gemfix.gp.algebra import whitener
from gemfix_plugins.results.errors import FitErrors, Kernel


def of_exact_fit(known: Evaluations, std: float) -> FitErrors:
    """The fit gives every value to within `std`, but the values may have errors of their own."""
    errors = FitErrors.of_exact_fit(known.n_players, std)
    if not known.uncertain:
        return errors
    if not known.complete:
        known = known.take(slice(capacity(known.n_players)))
    unit = float(np.ptp(known.values)) or 1.0
    return _with_values_errors(replace(errors, unit=unit, floor=std / unit), known)


def of_posterior(posterior: Posterior, known: Evaluations) -> Callable[[], FitErrors]:
    """The prior's product kernel, slopes and white noise. The call keeps none of the posterior."""
    prior, observed = posterior.prior, posterior.observed
    _, product, additive, drift = np.exp(prior.log_scales[:4])
    own = prior.product.strengths
    kernel = Kernel(
        own + tuning.POOLED_STRENGTH * (own.mean() - own),
        (additive + drift) / product * prior.slope_variances,
        tuning.WHITE_SHARE / product * prior.white_noise.variances,
    )
    squares = posterior.loo_residuals**2 + posterior.index_excess
    most = tuning.INDEXED_INFLATION if prior.link else tuning.ROUGHNESS_INFLATION
    return partial(_scaled, kernel, known.take(slice(len(squares))), observed.unit, squares, most)


def _scaled(
    kernel: Kernel, known: Evaluations, unit: float, squares: Floats, most_inflation: float
) -> FitErrors:
    """At the scale at which the kernel expects these squared leave-one-out residuals."""
    scores = squares * np.square(whitener(kernel.gram(known.coalitions))).sum(1)
    # Most coalitions that were not evaluated are of middling size, where a game may be rougher.
    distances = np.abs(known.coalitions.mean(1) - 0.5)
    middling = distances <= np.quantile(distances, tuning.MIDDLING_SHARE)
    # In a rough game the prior takes for white noise what is low-order structure.
    roughness = min(np.sqrt(squares[middling].mean()) / (np.std(known.values / unit) or 1), 1)
    inflation = 1 + most_inflation * roughness
    errors = FitErrors(
        unit,
        known.coalitions,
        **vars(kernel),
        importance=np.ones(known.n_players),
        scale=float(inflation * max(scores.mean(), scores[middling].mean())),
        residual=float(np.sqrt(squares.mean())),
    )
    return _with_values_errors(errors, known)


def _with_values_errors(errors: FitErrors, known: Evaluations) -> FitErrors:
    if known.noise is not None:
        noise = known.noise[:, 0] / errors.unit
        residual = np.sqrt(max(errors.residual**2 - np.mean(noise**2), 0))
        errors = replace(errors, noise=noise, residual=float(residual))
    if known.errors is not None:
        draws = known.errors[..., 0] / errors.unit
        # A variance from few draws is itself uncertain, as in Student's interval.
        errors = replace(errors, draws=draws * (1 + tuning.FEW_DRAWS / draws.shape[1]))
    return replace(errors, coalitions=known.coalitions)
