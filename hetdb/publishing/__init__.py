"""Publishes a screen's results as a separate file for BI tools, and exports query results."""
