"""The plots of plate QC."""
