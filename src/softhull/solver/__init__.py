"""One quadratic programme and its solver. Internal."""
