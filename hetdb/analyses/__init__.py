"""The optional analyses (listed in `registry`), feature profiling, and the simulators."""
