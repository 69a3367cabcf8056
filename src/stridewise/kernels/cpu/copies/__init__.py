"""Strided copies, which serve slices, their gradients and transposes."""
