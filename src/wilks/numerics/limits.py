"""The largest inputs that are accepted. The manual lists them; past one, a call is refused before it allocates."""

from wilks.errors import InputError

MAX_COEFFICIENTS = 10_000
MAX_DESIGN_CELLS = 4_000_000_000
MAX_HELD_CELLS = 300_000_000  # In the matrix that a conditional logit or score matching holds in memory.
MAX_GRAPH_VARIABLES = 100
MAX_CUSTOM_PARAMETERS = 500
MAX_RESTARTS = 10_000
MAX_FORMULA_LENGTH = 200_000
MAX_FORMULA_DEPTH = 100
MAX_CROSSED_FACTORS = 10
MAX_DEGREE = 30
MAX_SPLINE_COLUMNS = 200
MAX_RESAMPLES = 10_000_000
MAX_CLUSTER_LEVERAGE_CELLS = 200_000_000
MAX_SCAN_CELLS = 500_000_000  # Rows times coefficients of a scan's null fit, which is held in memory.
MAX_CLASSES = 500
MAX_OUTLINE_POINTS = 100_000
MAX_CHANNELS = 10_000  # Unless there are fewer snapshots than this.
MAX_WIDE_SAMPLES = 500_000_000  # In a frame with more channels than snapshots, which is held in memory.
MAX_HYPOTHESIS_LENGTH = 20_000
MAX_SAMPLE_SIZE = 10**15
MAX_SIMULATED_ROWS = 1_000_000  # In one simulated study.
MAX_STEPWISE_TERMS = 2_000
MAX_SEARCHED_TERMS = 50  # That an exact search may leave out.
MAX_SUBSETS = 2_000_000  # That it may fit, after bounds have ruled the others out.


def check_limit(what: str, size: int, limit: int, advice: str = "") -> None:
    """Refuse a size past its limit, for example `check_limit("coefficients", 20_000, MAX_COEFFICIENTS)`."""
    if size > limit:
        raise InputError(f"Too many {what}: {size:,}, and the limit is {limit:,}. {advice}".rstrip())
