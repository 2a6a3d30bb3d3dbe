"""What an agent can call."""

import lazy_loader

# The modules that the manual names are imported on first use.
__getattr__ = lazy_loader.attach(__name__, submodules=["wikipedia"])[0]
