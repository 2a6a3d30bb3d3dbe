"""Rewards as functions of the record, and advantages."""

import lazy_loader

# The modules that the manual names are imported on first use.
__getattr__ = lazy_loader.attach(
    __name__,
    submodules=[
        "answers",
        "calls",
        "coding",
        "conduct",
        "honesty",
        "hooks",
        "judge",
        "judged",
        "math",
        "off_limits",
        "questions",
        "search",
        "spans",
        "stages",
    ],
)[0]
