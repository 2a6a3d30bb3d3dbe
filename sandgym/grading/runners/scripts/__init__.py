"""Programs that run inside the grading sandbox. The host reads their text and never imports them."""

from functools import cache
from importlib.resources import files

#: What each program, and pytest in its turn, would import. A warm interpreter has these already.
CASES_PRELOAD = ("json", "numbers", "signal", "typing")
_PYTEST_PLUGINS = (
    "_argcomplete config.compat faulthandler helpconfig junitxml nose pastebin python_path setuponly "
    "setupplan skipping stepwise threadexception unittest unraisableexception warnings"
)
PYTEST_PRELOAD = (
    *CASES_PRELOAD,
    "pytest",
    "faulthandler",
    "pdb",
    "unittest",
    *(f"_pytest.{name}" for name in _PYTEST_PLUGINS.split()),
)


@cache
def script(name: str) -> str:
    """The source of one program, which defines `main`."""
    return files(__name__).joinpath(f"{name}.py").read_text(encoding="utf-8")
