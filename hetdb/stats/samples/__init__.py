"""Measures of a plate's sample wells, computed for all plates at once from well summaries."""
