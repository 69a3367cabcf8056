"""Scatters and gathers along the winners of a search."""
