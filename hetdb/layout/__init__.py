"""Stores plate maps, and resolves them and the control labels into `layout`."""
