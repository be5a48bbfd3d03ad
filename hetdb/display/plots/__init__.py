"""Matplotlib plots of stored results."""
