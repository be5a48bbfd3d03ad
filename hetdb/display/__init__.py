"""Plots, the report and the browser. All of them read stored results only."""
