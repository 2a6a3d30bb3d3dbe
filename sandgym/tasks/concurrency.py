"""How many tasks may be checked or generated at once. Each one holds a sandbox."""

from sandgym.records import SetupError

MAX_CONCURRENCY = 256


def check_concurrency(concurrency: int) -> None:
    """Raise `SetupError` unless `concurrency` is within the limit."""
    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise SetupError(f"concurrency must be from 1 to {MAX_CONCURRENCY}, not {concurrency}.")
