"""The exact Euclidean distance transform, one axis at a time."""
