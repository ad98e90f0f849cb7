"""Every number of `LLPClassifier` that was chosen for accuracy. docs/reference/method.md shows each in its formula.

Numbers in the steps' own files bound work or rounding: sample sizes, grids, iterations and floors.
"""

# Columns and groups
RARE = 0.05  # a column that a smaller share of the rows use is a term
DERIVED = ("characters", "punctuation", "curves", "interactions")
DERIVED_PRIOR = 0.3  # those groups' prior variance, against 1 for the others
GROUP_T = 3.0  # a group's weight is this plus its t statistic
N_COMPONENTS = 160

# Evidence
NOISE_PRIOR = 0.1  # the part of a source's variance in shares that is noise, before any evidence
PRIOR_PRECISION = 0.2  # of the logarithms of the variances
BIAS_PER_NOISE = 0.5  # a source's bias, as a standard deviation, per standard deviation of its noise
POPULATION_BIAS = 0.16  # and beyond that, in log-odds, however well its shares agree with the rows

# Candidates and their mix
DISCRIMINANT_RIDGE = 3.0
ROWS_PER_COMPONENT = 20  # with fewer, noise alone would split into clusters
MAX_BETWEEN = 0.85  # of a direction's variance between the clusters, or one indicator would take over
SAME_CLUSTERS = 0.95  # the cosine above which two folds have found the same clusters
MIX_PRECISION = 50.0  # the prior on the mix, in labelled rows
RIVALS_PRECISION = 5.0  # its further multiple for the other candidates, where the clusters are the classes
FEW_ROWS = 3000  # rows at which clusters and posteriors are trusted by half

# Separation: how surely the classes are clusters. Each test is a ramp of this width around its middle.
RAMP = 0.15
BIMODALITY = 0.175
COLUMN_SHARE = 0.4
AGREEMENT = 0.79
REACH = 0.7

# Calibration
CHANCE_T = 2.8  # the mix is chosen on the bags that test it, so shares that say nothing reach a t near this
LIKELY_T = 2.5  # at which a signal is as likely as not, and gets half its scale
DOUBTFUL_SPREAD = 1.4  # the largest standard deviation of the log-odds that wholly doubtful bags can justify
MAX_SPREAD = 6.0  # and that any bags can
MAX_STRETCH = 3.0  # of stated log-odds
PREVALENCE_ERROR = 0.02  # of the share that the rows show, however many they are
PREVALENCE_ERROR_PER_LIKENESS = 2.0

# Refinement
KEPT = 0.7  # the part of the first model at the prior's centre
RATIO_PRIOR = 4.0  # the variance of the log-odds, which is shared among columns by their log-count ratios
SMOOTHING = 10  # a term's ratio is judged as if it had this many more rows, of no class in particular
MISFIT = 0.03  # the part of bag-mates' likeness that counts as noise, since a linear model cannot fit it
EXTRA_ROUNDS = 6  # with one exact count for each row


def ramp(value: float, middle: float) -> float:
    """Rises in a straight line from 0 to 1, and is one half at `middle`."""
    return min(max(0.5 + (value - middle) / RAMP, 0.0), 1.0)


def belief(t: float, middle: float) -> float:
    """Rises smoothly from 0 to 1, and is one half where the statistic `t` is `middle`."""
    return 1 - 1 / (1 + (t / middle) ** 8)


def enough(n_rows: int) -> float:
    """How far so many unlabelled rows can be learnt from, from 0 to 1. With few, a model only memorises them."""
    return n_rows**2 / (n_rows**2 + FEW_ROWS**2)
