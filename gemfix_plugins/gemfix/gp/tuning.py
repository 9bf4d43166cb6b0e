"""The tuned constants of the Gaussian process, each with what it trades."""

# Sizes. More rows fit better, in time that grows with their cube.
DENSE_ROWS, SPARE_DENSE_ROWS = 1536, 256  # in one solve; or two per player and the spare ones
LEARNING_ROWS, MOST_LEARNING_ROWS = 256, 1280  # for the hyperparameters, by default and at most
PILOT_ROWS = 512  # and two per player, for pilot estimates under a warm start
SHORTLIST_PER_PICK, SHORTEST_LIST = 2, 64  # of a round's candidates: longer picks more varied ones

# The prior's shape and starting point.
LOG_SCALES = (-3.0, 0.0, -1.0, -2.0, -3.0)  # white noise, product, additive, drift, size
LOG_INDEX_SCALES = (-2.0, -2.0)  # the link and direction kernels
NOISE_WEIGHTS = (1.0, 0.0, 0.0)  # on `size_features`: white noise starts larger at the ends
SIZE_LENGTH_SCALE = 0.5  # longer shares more between sizes, and follows a step less well
LEAST_RELEVANCE = 0.1  # of the mean: higher protects an underrated player, and blunts the prior
NEIGHBOUR_SHARE, NEIGHBOUR_STEPS = 0.6, 3  # of relevance, and its reach: more blurs lone words
RELEVANCE_POWER = 0.7  # how closely a player's interactions follow its relevance
TOTAL_STRENGTH = 1.5  # of the product kernel at the start: higher expects higher orders
MOST_STRENGTH, MOST_TOTAL_STRENGTH = 2.7, 12  # beyond these the product kernel is white noise
QUADRATURE_PLAYERS = 18  # weak factors make a smooth integrand, which needs no more nodes

# Newton steps on the marginal likelihood. Bolder steps end sooner, and overshoot more.
MOST_NEWTON_STEPS, DAMPING = 10, 0.3
WORTH_A_STEP, WORTH_A_WARM_STEP = 0.15, 0.5  # twice the expected gain in log likelihood, per row
INTERACTION_PRECISION, SHARED_PRECISION = 1.0, 0.3  # hyperprior: of each scale, and of their mean
SCALE_PRECISION = 0.1  # hyperprior of the kernels' weights: higher overfits less, adapts less
INTERACTION_STEP, SHARED_STEP, SCALE_STEP, NOISE_STEP = 1.5, 0.7, 0.8, 2  # the trust region
LEAST_WARM_LOG_SCALE = -6  # a kernel that starts lower has too little gradient to come back
MOST_LOG_INTERACTION = 8

# Pilot estimates, by iteratively reweighted ridge regression.
PILOT_PASSES = 3  # more passes make the slopes sparser
PILOT_NOISE = 0.05  # the share of the variance taken for noise: higher shrinks more
PILOT_FLOOR = 0.05  # of the mean square slope, which keeps a small slope from being ruled out

# The single-index model.
N_FREQUENCIES = 18  # of the link's Fourier basis: more follow a sharper step, in more time
HALF_PERIOD = 2.4  # scores lie in [-1, 1]; a longer period keeps the two ends from meeting
SPECTRUM_CORNER, SPECTRUM_DECAY = 3, 1.5  # the link's Matérn spectrum: smoothness against steps
SCORE_MARGIN = 1.2  # of the range over the scores seen: wider extrapolates, narrower resolves more
LINK_VARIANCE, FIRST_NOISE, LEAST_NOISE = 10, 1e-3, 1e-6  # of standardised values
DIRECTION_FLOOR = 0.2  # of the mean square weight: higher makes the direction less sparse
FEWEST_INDEX_STEPS, MOST_INDEX_STEPS = 3, 10  # Gauss-Newton steps
ROWS_PER_INDEX_WEIGHT = 6  # with fewer, those steps spoil the direction that log-odds give
INDEX_PROGRESS = 0.8  # steps go on while each leaves less than this share of the residual
FEWEST_INDEX_ROWS, LINK_GAIN = 16, 0.2  # the share of a line's residual that a link must explain

# Error bars: coverage against width. `gemfix bench contest` checks both.
POSTERIOR_SHARE, LOO_SHARE = 0.5, 0.06  # of the posterior's variance, and the leave-one-out one
SEEN_SIZE_SHARE = 0.2  # what a leave-one-out residual still counts at a size that is all seen
POOLED_SHARE = 0.15  # of the mean variance, for a large player taken for a small one
SCARCE, MOST_SCARCITY = 0.5, 1.5  # players per row at which pooling grows, and where it stops
OVERFIT_ROWS = 15  # the rows that learning the prior is worth
INDEX_ERROR_SHARE = 2.5  # of the single-index model's excess error on held-out rows
MOBIUS_INFLATION = 1.5  # of a Möbius coefficient's posterior variance
