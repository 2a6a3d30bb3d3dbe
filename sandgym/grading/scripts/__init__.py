"""Programs that run inside the grading sandbox. The host reads their text and never imports them."""

from functools import cache
from importlib.resources import files


@cache
def script(name: str) -> str:
    """The source of one program, which defines `main`."""
    return files(__name__).joinpath(f"{name}.py").read_text(encoding="utf-8")
