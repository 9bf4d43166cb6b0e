"""The tuned constants of the stratified estimator, each with what it trades."""

from math import inf

# The design.
DENSE_PAIRS, MOST_DENSE_PAIRS = 1024, 4096  # in one design, whose set-up time is cubic in them
WIDTH_BITS = 4  # of a design's width: more wastes fewer columns, and needs more designs
OFFERED_PER_PICK, PICKS_PER_ROUND = 8, 64  # more of either gives a better design, later
WIDEST_CHOSEN = 128  # with more players, random coalitions are nearly orthogonal already

# The prior, which is the same for every model.
INTERACTION = 1.8  # summed over the players: higher expects terms of higher order
NUGGET = 0.004  # variance that no smooth function explains: robustness against precision
BIAS_PENALTY = 1.6  # per stratum: bias, which they share, against variance, which they divide
BIAS_BY_SIZE, BIAS_BANDWIDTH, BIAS_PER_SIZE = 0.3, 0.4, 0.01  # how effects may vary with size

# Values.
PASSES_BELOW = inf, 4, 1  # pairs per player, below each of which the control variate gets a pass
TOTAL_SCALE = 0.3  # how far a stratum's slopes may follow its total, beside its other covariates
SLOPE_FLOOR = 0.02  # the least variance of a player's slopes, as a share of the noise
SPARE_PAIRS = 8  # that must confirm an exact fit: fewer is exact sooner, and more by luck
SEARCHED_STRATA = 8  # for an exact model: time against how much the strata's terms may differ
FEW_LEVELS = 12  # more values than this on one grid are a forest's votes, not a few terms
ORDINARY_RULE = 8  # the members of a rule that error bars allow for until it is ruled out
SHORT_RULE = 3  # the same for a rule that holds against a few background rows only
RULE_MISSED = 0.01  # a design that misses such a rule less often than this has exposed it

# Pairs and terms.
RELEVANCE_POWER, RELEVANCE_FLOOR = 0.7, 0.02  # how a pair's prior follows its players' slopes
PAIR_PASSES = 3  # with the strata's common pairs as a control variate: error against time
PAIR_DAMPING = 4  # how fast that control variate fades where coalitions are fewer than pairs
STRATA_FOR_PAIR_BIAS = 4096  # among so many, a pair's bias equals the noise of its correction
RANDOM_GROUPS = 24  # of sampled strata, for the pairs' sampling error: its precision against time
PAIR_INFLATION = 0.6, 1.1  # of a variance, with ample and scarce coalitions: width against coverage
CLEAR_SIGNAL = 3.0  # standard errors past which a pair vouches for itself, whatever its prior
CORRECTED_CELLS = 2**25  # pairs times players that a saved fit corrects: accuracy against size
CANDIDATE_PAIRS = 12, 24  # the fewest and the most: terms missed against time
STRONG_SHARE = 0.2  # of the strongest pair, which a pair past the fewest must reach
CANDIDATES_BY_ORDER = {2: 8, 3: 8, 4: 4, 5: 2, 6: 1, 7: 1, 8: 1}  # terms missed against time
CHANCE_MARGIN = 2  # how far a set's squared score must exceed the best of chance
SMALL_COALITIONS = {2: 5, 3: 4, 4: 2}  # by order, an instrument's power: bias against variance
VARIANCE_STEPS = 2  # for how much terms differ between strata: fit against time
UNEVEN_ENERGY = 2  # a set's squared scores over their variance, if it matters but averages out
DRIFT_SIGNIFICANCE = 1.5  # the standard errors of drift that are put down to chance
DRIFT_ERROR = 1.0  # how far a term may be from its effect, as a share of the effect's drift
EXTRAPOLATION_ERROR = 0.1  # and as a share of the effect itself
SHARED_BIAS_POWER = 0.75  # of the strata's number, in a term's variance: coverage against terms
FITTED_TERMS = 48  # of the exact strata's, to be sought in the others: terms missed against time
FEW_TERMS = 128  # enumerated strata with no more terms than this offer them all
