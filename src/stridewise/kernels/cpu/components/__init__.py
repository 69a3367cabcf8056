"""Connected components, from the runs of items along the last axis."""
