"""Sizes past which input is refused at once. Each is far above real use."""

TABLE_BYTES = 256 * 2**20
TABLE_CELLS = 50_000_000
TABLE_COLUMNS = 10_000
DOCUMENT_BYTES = 4 * 2**20  # a plan, a lock or a JSON file
EXPRESSION_CHARACTERS = 5_000
EXPRESSION_DEPTH = 200
NAME_CHARACTERS = 60
REGRESSORS = 2_000
PERMUTATIONS = 1_000_000
IMAGE_VOXELS = 2**27  # in one volume: 512 x 512 x 512
IMAGE_VOLUMES = 20_000
OPTIONS = 1_000  # of a choice
SPLIT_PARAMETERS = 100  # levels, over all the split parameters of a fit
SPLIT_CELLS = 10_000  # combinations of those levels
NOISE_CLASSES = 128  # of voxels that share a noise spectrum in a run
RUNS_AT_ONCE = 4  # of one participant's, held in memory however many cores there are
SIMULATED_STUDIES = 1_000  # each of which is fitted again
SIMULATIONS = 100_000  # for a posterior-predictive check


# Work is spread by our own workers and threads, so these are held at 1.
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)
