"""The search for each window's best value and winner. `planner` picks an algorithm by its cost."""
