"""Median, percentile and rank filters."""
