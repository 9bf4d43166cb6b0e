"""The tuned constants of the sparse search, each with what it trades."""

# The size of a search: rules found against time.
SEARCHED_ROWS = 16_384  # the most evaluations worth passing to a search
PLAN_ROWS, ROWS_PER_PLAYER = 8192, 8  # those that it selects rules on; the rest only check them
EXACT_RULES, NOISY_RULES, DENSE_RULES = 128, 64, 24  # the most rules, by kind of game
QUICK_TERMS, EVALUATIONS_PER_TERM, QUICK_TERM_ROWS = (32, 128), 64, 1024  # before the values
QUICK_LEAVES, EVALUATIONS_PER_LEAF, QUICK_LEAF_ROWS = (16, 96), 16, 2048  # and with absences
LONGEST_LEAF = 8
MOST_ABSENCES = 12  # a rule with k absences is 2^k Möbius terms, all of which are listed
PATIENCE, RULES_PER_ROUND = 2, 16  # fruitless rounds before stopping, and a round's new rules
ROOTS, BEAM_WIDTH, SURE_DEPTH = 512, 32, 6  # the beam: first literals, later ones, least depth
KEPT_PER_ORDER, KEPT_NEIGHBOURS, EXTREME_ROWS = 12, 32, 12  # candidates from each source
SMALL_EMPHASIS = 10  # how much more the empty coalition weighs than the full, if a plan says so
FEWEST_ROWS_FOR_MAINS, ROWS_FOR_ALL_MAINS = 1.25, 3  # per player; between, both starts are tried

# Selection: true rules missed against false ones kept.
MARGIN = 8.0  # beyond its description length; a rule then enters a fit of noise in under 1% of runs
TRIAL_PRICE = 0.5  # part of a true term explains little while others are missing
DENSE_PRICE = 0.25  # of a dense game's candidates, which the Gaussian process tests afterwards

# Screening: searches saved against sparse games missed.
TIED_SHARE = 0.005  # of the sums of complementary pairs, which must tie for a game to be searched
CHANCE_TIES = 2  # ties that count for nothing
LEAF_TIED_SHARE, LEAF_EVALUATIONS = 0.5, 1024  # either makes a search for leaves pay as well
SATURATED_SHARE = 0.01  # of the values, in each decade towards an extreme, for it not to be

# Tests of a fit: stricter ones accept fewer fits, both right and wrong.
RESIDUAL_ROUNDINGS = 8  # the rounding errors that an exact fit may leave at a coalition
SURPRISE = 40  # the nats that spare rows must hold beyond the rules' description
FEW_VALUES_ENTROPY, MOST_LUCKY_TERMS = 1, 2  # below these nats a value, more terms need a proof
SPARE_SPLITS = 8  # the complementary pairs needed beyond the main effects
STRUCTURE_Z, STRUCTURE_ROWS = 8.0, 1024  # the test for dependent residuals, and its sample
UNEVENNESS = 14.0  # for heteroscedastic ones: the 99.9% point of χ² with two degrees of freedom
