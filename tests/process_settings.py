"""A pytest plugin that applies the settings of `hetdb.cli.program` before NumPy is imported."""

import gc
import os

# xdist already runs one worker per core, and idle BLAS and OpenMP threads busy-wait.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(200_000, 10, 10)
