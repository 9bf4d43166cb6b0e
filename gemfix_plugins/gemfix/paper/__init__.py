"""GEM-FIX as printed by Mohammadi, Tiddi and ten Teije: ridge over every Möbius coefficient.

``GemFix(kernel="paper")`` takes these settings, which the default kernel refuses.

``ridge=1e-3``
    1/λ in problem (10). The full coalition has none, so the values add up.
``penalty=None``
    ``None`` solves (10). ``"interactions"`` solves (14) with Γ = I, which makes α sparse.
    ``"shapley"`` solves it with Lemma 1's Γ, which makes the values sparse. Problem (14) does not
    hold the full coalition fixed, so the values then add up to its fitted, shrunken value.
``strength=1e-2``
    λ′ in (14), in the units of the output.
``threshold=1e-3``
    The size that a Möbius coefficient must exceed to be listed.
``time_limit=None``
    Seconds allowed for listing. With a limit, the list can depend on the machine's load.

Each result of the paper is one function of this package:

- KernelSHAP sampling, equation (7): ``sampling.draw_coalitions``, in complementary pairs and
  without replacement.
- Theorems 1, 2 and 3: ``omega``, ``inner_products`` and ``mobius_coefficients`` in ``theorems``.
- Theorem 4 and Lemma 1: ``theorems.shapley_weights``.
- Problem (14): ``penalties.sparse_interactions`` and ``penalties.sparse_shapley``.
- Algorithm 1: ``method.PrintedMethod.fit`` and ``listing.significant_terms``.

The printed prior often puts exponentially many coefficients above the threshold. The list keeps the
largest 1,024, and the search stops after extending 10,000 sets. It is complete up to 10 players,
and holds the true largest 1,024 up to 13. Small α count too, so a listed value equals ``mobius`` of
the same set.

``explain_samples`` takes up to 16,384 distinct coalitions. In (10) a repeated one counts once per
repeat, and in (14) its mean counts once. Without the empty coalition the base value is fitted with
no ridge, and without the full one the values add up to its fitted value.
"""

from gemfix_plugins.gemfix.paper.method import Penalty, PrintedMethod
from gemfix_plugins.gemfix.paper.sampling import draw_coalitions

__all__ = ["Penalty", "PrintedMethod", "draw_coalitions"]
