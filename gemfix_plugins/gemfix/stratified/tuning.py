"""The tuned constants of the stratified estimator, each with what it trades."""

FEWEST_STRATA = 16  # with fewer, the adaptive design gains as much
FEWEST_EVALUATIONS = 16  # with fewer, a stratum's regression has nothing to work on
MOST_VALUES = 12_800  # evaluations of all strata: error against solver time and a result's size
LARGE_BUDGET, STRATA_AT_LARGE_BUDGETS = 1536, 50  # by then, more strata are the only gain left

# Values.
DENSE_ROWS = 512  # pairs in a stratum's dense solve; the others only correct it
LEARNING_ROWS, LEARNING_CELLS = 128, 2**15  # for the hyperparameters: fit against time
SLOPE_SHRINKAGE, SLOPE_FLOOR = 3, 0.01  # the common slopes' ridge: variance against bias
SHARED_RELEVANCE = 0.3  # how far a player's relevance in a stratum follows its usual one
INTERACTION_RANGE = 3  # of the log interaction scales: wider trusts a few strata more
DEBIASED_SHARE = 0.8  # a trace of the bias costs less than the noise of removing it all

# Terms and pairs.
SEARCHED_STRATA = 6  # before giving up on an exact model
TIED_SHARE, PAIRS_COMPARED = 0.5, 128  # among many more, the sums of a small forest tie as well
POOLED_ROWS, FITTED_ROWS, WHOLE_LEARNING_ROWS = 4096, 1024, 256  # accuracy against time
PILOT_STRATA = 16  # those whose slopes set the relevance scales
COMMON_ERROR = 0.3  # the share of a stratum's error that all have, and no mean removes
PAIRS_DEBIASED_SHARE = 0.75  # as `DEBIASED_SHARE`
