"""Playing many episodes: the runner, Ray, and task checks."""
