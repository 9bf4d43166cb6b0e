"""Decide whether rules that fit to rounding are the only simple ones that do.

A fit is proven when every evaluation is predicted by the others, to rounding; no rule one player
away could stand in for the fitted ones; there are more complementary pairs than main effects, which
could otherwise hide any error; and the spare evaluations hold far more information than it takes to
name the rules. So a game that is zero on every sampled coalition but the full one is not called
exact.
"""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.coalitions import pair_keys
from gemfix_plugins.gemfix.sparse import tuning
from gemfix_plugins.gemfix.sparse.least_squares import LeastSquares
from gemfix_plugins.gemfix.sparse.rules import Literals, Rule, mobius_terms, shortened
from gemfix_plugins.gemfix.sparse.screening import entropy, exact_within, rounding_error
from gemfix_plugins.gemfix.sparse.selection import description_length

_TINY = 1e-7
_ORTHOGONAL = 1e-9


def proven_fit(literals: Literals, rules: list[Rule], values: Floats) -> LeastSquares | None:
    """The simplest equivalent fit, if other rows predict each row and no rival fits as well.

    A rival is a rule, one literal away from a fitted one, that the fitted rules reproduce on these
    coalitions but not on all: its weight could be anything.
    """
    if not _has_splits_to_spare(literals, rules):
        return None
    rounding = rounding_error(values)
    while True:
        fit = LeastSquares(literals, rules, values)
        spanned = _spanned(literals, fit)
        simpler = _without_zeros(fit) or next(_exchanges(literals, fit, spanned, rounding), None)
        if simpler is None:
            break
        rules = simpler[1:]
    absences = max(sum(literal >= literals.n_players for literal in rule) for rule in fit.rules)
    proven = (
        _is_beyond_chance(literals, fit.rules, values)
        and np.abs(fit.residual).max() <= exact_within(values)
        and fit.leverages().max() < 1 - _TINY
        and absences <= tuning.MOST_ABSENCES
        and all(_is_identity(literals, fit, rule) for rule in spanned)
    )
    return fit if proven else None


def _is_beyond_chance(literals: Literals, rules: list[Rule], values: Floats) -> bool:
    """Whether the spare rows hold far more information than the rules' description length.

    In a game of few values, such as a vote, a simple rule can agree with many rows by luck. Such
    a game may also step just before the empty or the full coalition, so both must be there.
    """
    nats = entropy(values)
    sizes = literals.table[: literals.n_players].sum(0)
    if nats <= np.log(2) and np.ptp(sizes) < literals.n_players:
        return False
    length = sum(
        description_length(len(rule), literals.n_players) for rule in rules if len(rule) > 1
    )
    return (len(values) - len(rules)) * nats > length + tuning.SURPRISE


def _has_splits_to_spare(literals: Literals, rules: list[Rule]) -> bool:
    """Main effects can fit ``v(S) - v(Sᶜ)`` for as many splits as they are, and hide any error.

    The sums alone cannot tell a term from its mirror image, whose Shapley values differ.
    """
    n_players, orders = literals.n_players, [len(rule) for rule in rules]
    splits = len(np.unique(pair_keys(literals.table[:n_players].T > 0)))
    spare = min(tuning.SPARE_SPLITS, n_players - 1)
    return max(orders, default=0) < 2 or splits >= orders.count(1) + spare


def _without_zeros(fit: LeastSquares) -> list[Rule] | None:
    zero = np.abs(fit.weights) <= 4 * fit.std + 1e-11 * np.abs(fit.weights[1:]).max(initial=0)
    zero[0] = False
    return list(compress(fit.rules, ~zero)) if zero.any() else None


def _spanned(literals: Literals, fit: LeastSquares) -> list[Rule]:
    """The neighbours in the span of the fit: only they are orthogonal to a random residual."""
    n_players = literals.n_players
    probe: Floats = np.random.default_rng(0).standard_normal((literals.n_rows,))
    for _ in range(2):
        probe -= fit.solve(probe) @ fit.rows
    shorter = shortened(fit.rules)
    found = list(compress(shorter, np.abs(literals.rows(shorter) @ probe) < _ORTHOGONAL))
    overlaps = (fit.rows * probe) @ literals.table[:n_players].T.astype(float)
    for position, player in np.argwhere(np.abs(overlaps) < _ORTHOGONAL).tolist():
        rule, both = fit.rules[position], (player, n_players + player)
        if set(both).isdisjoint(rule):
            # A rule splits into two spanned halves. A lone absence only restates a main effect.
            found += [tuple(sorted((*rule, literal))) for literal in (both if rule else both[:1])]
    return sorted(set(found) - set(fit.rules))


def _exchanges(
    literals: Literals, fit: LeastSquares, spanned: list[Rule], rounding: float
) -> Iterator[list[Rule]]:
    """Shorter lists of rules, in which one spanned rule does the work of two or more."""
    for rule in spanned:
        recipe = fit.solve(literals.rows([rule])[0])
        used = 1 + np.flatnonzero(np.abs(recipe[1:]) > _TINY)
        ratios = fit.weights[used] / recipe[used]
        alike = np.abs(ratios[:, None] - ratios) < 4 * rounding
        if alike.sum(1).max(initial=0) > 1:
            gone = used[alike[alike.sum(1).argmax()]]
            yield [*(old for position, old in enumerate(fit.rules) if position not in gone), rule]


def _is_identity(literals: Literals, fit: LeastSquares, rule: Rule) -> bool:
    """Whether the fitted rules reproduce a spanned rule on every possible coalition."""
    recipe = fit.solve(literals.rows([rule])[0])
    used = np.flatnonzero(np.abs(recipe) > _TINY)
    rules = [rule, *(fit.rules[position] for position in used)]
    difference = mobius_terms(rules, np.r_[-1, recipe[used]], literals.n_players)
    return max(map(abs, difference.values())) < _TINY
