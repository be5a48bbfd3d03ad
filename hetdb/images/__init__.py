"""Converts masks, images and fluorescence decays to tables of cells."""
