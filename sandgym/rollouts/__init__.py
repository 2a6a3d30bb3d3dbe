"""Playing many episodes: the runner, Ray, and task checks."""

import lazy_loader

# The modules that the manual names are imported on first use.
__getattr__ = lazy_loader.attach(__name__, submodules=["check"])[0]
