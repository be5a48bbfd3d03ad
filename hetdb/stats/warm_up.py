"""Importing this module initializes Numba's runtime, which otherwise delays the first kernel."""

import numpy as np

from hetdb.stats.groups import Groups
from hetdb.stats.ks import compute_ks_distances

compute_ks_distances(Groups.from_lists([np.zeros(1)]), np.zeros(1))
