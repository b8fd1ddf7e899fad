"""Where builds and remembered results are kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("KTUNE_CACHE_DIR") or user_cache_path("kernel-tuner-bridge"))
