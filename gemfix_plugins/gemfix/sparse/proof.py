"""Decide whether rules that fit to rounding are the only simple ones that do."""

from collections.abc import Iterator

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.sparse.evaluations import rounding_error
from gemfix_plugins.gemfix.sparse.least_squares import LeastSquares
from gemfix_plugins.gemfix.sparse.rules import Literals, Rule, mobius_terms, shortened

MAX_ABSENCES = 12
"""A rule with k absences is 2^k Möbius terms, all of which are listed."""

_TINY = 1e-7


def proven_fit(literals: Literals, rules: list[Rule], values: Floats) -> LeastSquares | None:
    """The simplest equivalent fit, if other rows predict each row and no rival fits as well.

    A rival is a rule, one literal away from a fitted one, that the fitted rules reproduce on these
    coalitions but not on all: its weight could be anything.
    """
    rounding = rounding_error(values)
    while True:
        fit = LeastSquares(literals, rules, values)
        spanned = _spanned(literals, fit)
        simpler = _without_zeros(fit) or next(_exchanges(literals, fit, spanned, rounding), None)
        if simpler is None:
            break
        rules = simpler[1:]
    n_players = literals.n_players
    proven = (
        np.abs(fit.residual).max() <= 8 * rounding
        and np.square(fit.basis).sum(0).max() < 1 - _TINY
        and all(sum(literal >= n_players for literal in rule) <= MAX_ABSENCES for rule in fit.rules)
        and all(_is_identity(literals, fit, rule) for rule in spanned)
    )
    return fit if proven else None


def _without_zeros(fit: LeastSquares) -> list[Rule] | None:
    zero = np.abs(fit.weights) <= 4 * fit.std + 1e-11 * np.abs(fit.weights[1:]).max(initial=0)
    zero[0] = False
    return (
        [rule for rule, gone in zip(fit.rules, zero, strict=True) if not gone]
        if zero.any()
        else None
    )


def _spanned(literals: Literals, fit: LeastSquares) -> list[Rule]:
    """The neighbours in the span of the fit: only they are orthogonal to a random residual."""
    probe = np.random.default_rng(0).normal(size=literals.n_rows)
    for _ in range(2):
        probe -= fit.solve(probe) @ fit.rows
    shorter = shortened(fit.rules)
    found = [
        rule
        for rule, overlap in zip(shorter, literals.rows(shorter) @ probe, strict=True)
        if abs(overlap) < _TINY / 100
    ]
    overlaps = (fit.rows * probe) @ literals.table.T
    for position, literal in np.argwhere(np.abs(overlaps) < _TINY / 100).tolist():
        rule = fit.rules[position]
        if literal % literals.n_players not in {member % literals.n_players for member in rule}:
            found.append(tuple(sorted((*rule, literal))))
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
