"""Readers that convert export files to Arrow batches. They do not use the database."""
