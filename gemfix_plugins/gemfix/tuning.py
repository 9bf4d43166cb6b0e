"""The tuned constants of budgets, designs, solvers and lists of terms, each with what it trades.

Those of the Gaussian process, the sparse search and strata are in their folders' `tuning.py`.
"""

# Budgets. More evaluations cost model time and lower the error.
ENUMERATED_PLAYERS = 10  # up to here the default is every coalition
BASE_BUDGET, BUDGET_PER_PLAYER = 512, 4  # the default beyond: enough to list interactions
TOLERANCE_BUDGET = 8192  # the least default ceiling with a tolerance
FEWEST_TRUSTED, TRUSTED_PER_PLAYER = 128, 3  # lower stops sooner, on less reliable error bars
LAST_STAGE_SHARE = 0.75  # a stage above this share of the budget saves too little to be fitted
EVALUATIONS_TIMES_TOLERANCE, ALWAYS_ENOUGH = 5, 2048  # to stop: fewer miss more rare rules
STALLED_SHARE = 0.85  # of its error, which a sampled game keeps over a doubling if it is to stop
NOISE_MULTIPLE = 3  # of the least error that noise allows, within which a noisy game may stop

# Backgrounds, whose rows are strata.
FEWEST_STRATA = 16  # with fewer, the adaptive design gains as much
FEWEST_EVALUATIONS = 16  # with fewer, a stratum's own fit has too little, and strata are pooled
OWN_PER_PLAYER = 2.5  # and the same for a large background: its values gain sooner, its pairs later
MOST_STRATA = 512  # more rows than this share strata, if each evaluation takes them all
MOST_VALUES = 2**22  # of all strata and outputs: error against solver time and a result's size
MANY_STRATA = 50  # from here on, the default budget is the lower one below
STRATIFIED_BUDGET, STRATIFIED_PER_PLAYER = 144, 0.5  # about a third of shap's default
LARGE_BACKGROUND_BUDGET = 120  # in place of the first, since shap's own sample is its main error
EXACT_MULTIPLE = 1.5  # of that default, which an exact answer is worth

# The adaptive design. Choosing lowers the error and costs solver time.
DRAWN_SHARE, FEWEST_DRAWN = 0.3, 8  # drawn first: more gives a better prior, and fewer to choose
MOST_CHOSEN = 640  # past this, choosing gains little on drawing
MOST_ROUNDS, FEWEST_PER_ROUND = 4, 7  # each round learns the prior again
ROUNDS_TIMES_POINTS = 512  # small designs can afford most rounds, and gain most from them
FEWEST_ROUNDS = {True: 2, False: 4}  # by whether the design is paired
FEWEST_OFFERED, OFFERED_PER_PICK = 256, 3  # more candidates give better picks
FIRST_NEWTON_STEPS, NEWTON_STEPS_PER_ROUND = 2, 1  # a later round goes on from the last prior
ROUND_LEARNING_ROWS = 96  # for the prior of a round, which need only rank the candidates
GUIDING_OUTPUTS = 3  # the outputs that take turns to choose; each needs a prior of its own
SIZE_EXPONENT = 0.6  # 0 draws all sizes alike; 1 favours the extremes as KernelSHAP does
MIDDLING_SIZE_EXPONENT = -5  # lower tells players apart better, and sees less of the extremes

# Solvers.
SPARE_ROWS = 8  # that must confirm a least-squares fit: fewer is exact sooner, and more by luck
LEARNING_ROWS, FEWEST_LEARNING_ROWS = 512, 128  # for all outputs, and for each: fit against time
MOST_PRECISE_OUTPUTS = 3  # more outputs than this are solved in single precision, twice as fast
FEWEST_RULE_ROWS = 8  # a rule that holds on fewer coalitions may be chance, and joins no prior
RULE_VARIANCE = 30  # times a rule's squared weight: higher trusts the search more

# Saturating probabilities, which are fitted on the log-odds.
LOG_ODDS_PER_PLAYER = 10  # evaluations: past this the gain fades, and the solve is 3 times as long
SATURATED_PER_PLAYER = 4  # evaluations, up to which such a game has a design of its own
PROBE_EVALUATIONS = 32  # that show whether a game saturates: more are surer, and spent on pairs
LOG_ODDS_GAIN = 0.1  # in log likelihood per value, for the log-odds to be preferred
DISTINCT_SHARE = 0.5  # of the values: a game with fewer, such as a small forest's, has steps
PER_BIN, MOST_BINS = 10, 6  # of sizes, within which that likelihood has one variance
SATURATED_SIZE_EXPONENT, SATURATED_ROUNDS = -1, 6  # middling sizes, where the probability turns
PASSES_PER_SCARCITY, MOST_PASSES = 8, 4  # of learning the relevance: more are sparser, and slower
SIZE_BANDWIDTH = 0.14  # as a share of the players, over which leave-one-out variances are pooled
DRAWS_PER_BATCH, FEWEST_BATCHES, MOST_BATCHES = 256, 4, 12  # Monte Carlo: precision against time
SAMPLING_SHARE, MOST_SAMPLING_SHARE = 0.25, 1.5  # of the fit's error: to stop, and to give up
SAMPLING_FLOOR = 0.02  # a relative error that Monte Carlo on the fit would not improve on
MOST_WIDENING = 2  # of the plain fit's error bars, which are the less cautious for the same error
SCALING_SHARE = 0.4  # of the log-odds' relative error, which every value has in proportion

# Lists of terms. Each trades terms missed against false ones and time.
SIGNIFICANCE = 3.0  # the standard errors from zero at which a term is listed
NOISY_SIGNIFICANCE = 4.0  # if the model is noisy, when every set of players has a coefficient
FEW_TERMS = 16  # a full table with more nonzero coefficients is searched for those that matter
HIGHEST_DENSE_ORDER = 8  # of a dense game's candidates, each of which costs 2^order subsets
STRONGEST_PAIRS = 10  # of a smooth game, which are candidates even if the search missed them
SMOOTH_ERROR_RATIO = 0.85  # the Gaussian process's error over the sparse fit's, for it to win
HIGHEST_CONFIRMED_ORDER = 10  # confirming a term costs 2^order evaluations

# Rare rules. Each trades coverage against the width of error bars, or against evaluations.
ORDINARY_RULE_LENGTH = 8  # the conditions in the longest rule that an exact fit must rule out
EXPOSING_HITS = 4  # the coalitions on which it is expected to hold: it is then missed once in 50
EFFECT_FACTOR = 1.5  # this and the next three multiply a height: an exact fit's largest effect,
SURPRISE_FACTOR = 9  # the largest leave-one-out residual,
INDEX_FACTOR = 8  # a single-index model's largest error on held-out values,
STEP_FACTOR = 7  # and the step of a game such as a vote
STEPPED_SHARE = 0.5  # of the values, which recur in a game with steps
SURPRISED_PLAYERS = 40  # the most that one surprise is taken to involve

# Error bars of interaction indices: coverage against width; see `gemfix bench interactions`.
POOLED_STRENGTH = 0.3  # of the mean interaction scale, for a player whose own was learned too low
WHITE_SHARE = 0.3  # of the learned white noise; the rest may be structure that is not yet resolved
MIDDLING_SHARE = 0.3  # of the coalitions, whose own leave-one-out residuals may raise the scale
FEW_DRAWS = 2.5  # over the number of draws, the share by which a sampling error is raised
ROUGHNESS_INFLATION = 0.5  # of the variance, if the fit explains nothing; less for a smoother game
INDEXED_INFLATION = 6  # the same with a single index, whose own fit flatters the residuals
