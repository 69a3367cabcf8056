"""The watershed: the values are ranked, and each rank has a queue."""
