"""Generates the views whose SQL depends on the loaded columns and the settings."""
