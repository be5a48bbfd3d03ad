"""Side-by-side timings of hetdb and its peers: `python -m benchmarks [NAME...]`."""
