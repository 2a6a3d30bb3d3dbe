"""One thin adapter a trainer."""

import lazy_loader

# The modules that the manual names are imported on first use.
__getattr__ = lazy_loader.attach(__name__, submodules=["inspect_ai", "skyrl", "skyrl_train", "trl", "verl"])[
    0
]
