"""A probability that saturates: fit its log-odds, and map the fitted game back.

Near 0 and 1 a probability hardly moves, so most evaluations look alike. Their log-odds still
differ, and tell the players apart.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, roots_hermitenorm

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.gemfix import rare_rules, tuning
from gemfix_plugins.gemfix.estimates import Estimate
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.gemfix.gp import Observed, Posterior, Prior, capacity, learn, pilot_estimates
from gemfix_plugins.results.closed_form import PointSum

SOLVER = "Gaussian process on the log-odds"
_NODES, _WEIGHTS = roots_hermitenorm(5)
_WEIGHTS /= _WEIGHTS.sum()


def if_saturated(known: Evaluations) -> Observed | None:
    """One output's log-odds, if its values are likelier on that scale, as Box and Cox judge it.

    On either scale, the values of similar sizes are taken to be normal about a line.
    """
    if known.uncertain or (log_odds := known.observed(whole=True).log_odds) is None:
        return None
    sizes, values = known.coalitions.sum(1), known.values
    inner = np.flatnonzero((values > 0) & (values < 1) & (sizes % known.n_players > 0))
    if len(np.unique(values[inner])) < max(tuning.DISTINCT_SHARE * len(values), tuning.PER_BIN):
        return None
    gain = -np.log(values[inner] * (1 - values[inner])).sum()  # the Jacobian
    by_size = inner[np.argsort(sizes[inner], kind="stable")]
    for rows in np.array_split(by_size, min(len(inner) // tuning.PER_BIN, tuning.MOST_BINS)):
        line = np.c_[np.ones(len(rows)), sizes[rows]]
        both = np.c_[values[rows], log_odds.values[rows]]
        raw, latent = np.hypot.reduce(both - line @ np.linalg.lstsq(line, both)[0]) + 1e-300
        gain += len(rows) * (np.log(raw) - np.log(latent))
    return log_odds if gain > tuning.LOG_ODDS_GAIN * len(inner) else None


def improve(plain: Estimate, known: Evaluations, warm_start: Prior | None) -> Estimate:
    """The estimate from the log-odds if the game saturates, unless `plain` is much the surer.

    That happens where the log-odds are the rougher, as when a rare rule sends them far down.
    """
    most = min(tuning.LOG_ODDS_PER_PLAYER * known.n_players, capacity(known.n_players))
    error = np.hypot.reduce(plain.std)
    if len(known.values) > most or error < tuning.SAMPLING_FLOOR * np.hypot.reduce(plain.values):
        return plain
    found = (log_odds := if_saturated(known)) and _estimate(known, log_odds, warm_start)
    return found if found and np.hypot.reduce(found.std) < tuning.MOST_WIDENING * error else plain


def _estimate(known: Evaluations, log_odds: Observed, warm_start: Prior | None) -> Estimate | None:
    """The Shapley values of the expected probability, by Monte Carlo on the fitted game.

    ``None`` if Monte Carlo would be the larger error. The log-odds are then all but a line, for
    which a single-index model has a closed form.
    """
    posterior = _fit(log_odds, warm_start if warm_start and not warm_start.paired else None)
    latent = replace(known, outputs=log_odds.values[:, None])
    unseen = rare_rules.beside_posterior(latent, posterior, None)
    latent_std, fitted = np.hypot(posterior.shapley_std, unseen), _ExpectedProbability(posterior)

    rng, batches = np.random.default_rng(0), []
    while True:
        batches.append(fitted.sample_shapley(rng))
        if len(batches) < tuning.FEWEST_BATCHES:
            continue
        means, slopes = zip(*batches, strict=True)
        std = latent_std * np.mean(slopes)  # the delta method
        sampling = np.std(means, 0, ddof=1) / np.sqrt(len(means))
        share = np.hypot.reduce(sampling) / (np.hypot.reduce(std) + 1e-300)
        if share > tuning.MOST_SAMPLING_SHARE:
            return None
        if share < tuning.SAMPLING_SHARE or len(batches) == tuning.MOST_BATCHES:
            break

    # What the fit misses at the evaluated coalitions is known, and is part of the game.
    missed = PointSum(known.coalitions, known.values - fitted.at(known.coalitions))
    values = np.mean(means, 0) + missed.shapley()
    # An error in where the probability turns scales all the values.
    relative = np.hypot.reduce(latent_std) / np.hypot.reduce(np.r_[posterior.shapley, latent_std])
    std = np.hypot(np.hypot(std, sampling), tuning.SCALING_SHARE * relative * values)
    return Estimate(values, std, fitted.at(np.zeros((1, known.n_players), bool))[0], SOLVER)


def _fit(log_odds: Observed, prior: Prior | None) -> Posterior:
    """The fewer the evaluations, the more it pays to learn the relevance from the last fit."""
    scarcity = log_odds.coalitions.shape[1] / len(log_odds.values)
    prior = learn(log_odds, pilot_estimates(log_odds, prior), warm_start=prior)
    for _ in range(1, min(int(tuning.PASSES_PER_SCARCITY * scarcity), tuning.MOST_PASSES)):
        prior = learn(log_odds, pilot_estimates(log_odds, prior), warm_start=prior)
    return Posterior(prior, log_odds)


class _ExpectedProbability:
    """The posterior mean of the probability, by Gauss-Hermite quadrature."""

    def __init__(self, posterior: Posterior) -> None:
        observed = posterior.observed
        self._centre, self._n_players = observed.centre, observed.coalitions.shape[1]
        self._parts: list[Any] = [p for p in posterior.parts() if not isinstance(p, PointSum)]
        distances = np.linspace(0, 1, self._n_players + 1)[:, None] - observed.coalitions.mean(1)
        near = np.exp(-((distances / tuning.SIZE_BANDWIDTH) ** 2))
        variances = near @ (observed.unit * posterior.loo_residuals) ** 2 / near.sum(1)
        self._spread = np.sqrt(variances)  # of the log-odds, by size

    def at(self, coalitions: Masks) -> Floats:
        return self._mean(self._log_odds(coalitions), coalitions.sum(1))

    def sample_shapley(self, rng: np.random.Generator) -> tuple[Floats, float]:
        """Owen sampling of every marginal contribution, and the link's root mean square slope."""
        chances = (np.arange(tuning.DRAWS_PER_BATCH) + rng.random()) / tuning.DRAWS_PER_BATCH
        present = rng.random((len(chances), self._n_players)) < chances[:, None]
        own, sizes = self._log_odds(present), present.sum(1)
        steps = np.sum([part.marginals(present) for part in self._parts], axis=0)
        signs, chance = np.where(present, -1, 1), self._mean(own, sizes)
        flipped = self._mean(own[:, None] + signs * steps, sizes[:, None] + signs)
        slopes = self._mean(own + 0.5, sizes) - self._mean(own - 0.5, sizes)
        marginals = signs * (flipped - chance[:, None])
        return marginals.mean(0), np.hypot.reduce(slopes) / len(own) ** 0.5

    def _mean(self, log_odds: Floats, sizes: Indices) -> Floats:
        return expit(log_odds[..., None] + self._spread[sizes][..., None] * _NODES) @ _WEIGHTS

    def _log_odds(self, coalitions: Masks) -> Floats:
        return self._centre + np.sum([part.at(coalitions) for part in self._parts], axis=0)
