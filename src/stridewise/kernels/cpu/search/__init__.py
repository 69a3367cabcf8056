"""The search for each window's best value and winner. `algorithms` picks among the ways, by cost."""
