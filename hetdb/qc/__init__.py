"""Selects the reference, and declares the stages up to the verdict."""
