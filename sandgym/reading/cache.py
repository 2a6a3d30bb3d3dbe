"""Where downloads, built indexes and saved replies are kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """`SANDGYM_CACHE`, or else the user's cache folder. It may not exist yet."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("SANDGYM_CACHE") or user_cache_path("sandgym")).expanduser()
