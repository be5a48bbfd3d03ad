"""The pipeline engine: finds stale stages, and runs them in batches, locally or on a cluster."""
