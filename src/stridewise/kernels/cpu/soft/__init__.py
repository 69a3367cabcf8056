"""Soft maxima and their gradients. Taps are read in place, and nothing is stored for each."""
