"""Parses plate maps: well lists, grids, barcode tables and compound tables."""
