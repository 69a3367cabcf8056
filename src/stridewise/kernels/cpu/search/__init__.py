"""The search for each window's best value and winner. `planner` picks among the ways, by cost."""
