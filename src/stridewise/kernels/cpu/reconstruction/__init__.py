"""Reconstruction: raster sweeps while they pay, and then a priority queue, over segments of rows."""
