"""Carries requests to a wiki within Wikimedia's rules, for all of a machine's processes together."""

import contextlib
import dataclasses
import email.utils
import hashlib
import json
import time
from pathlib import Path
from typing import Any

import filelock
import httpx

from sandgym.records import HarnessError
from sandgym.search.remote.replies import CHUNK, bounded

MAX_WAIT = 120
"""Seconds of Retry-After that an episode will sit out. Asked for more, calls fail until it has passed."""
_AT_ONCE = 3
_MAX_QUEUE = 600
_BUSY_CODES = (
    "maxlag",
    "ratelimited",
    "readonly",
    "cirrussearch-too-busy-error",
    "cirrussearch-backend-error",
)


class _BusyError(HarnessError):
    """A failure that may pass."""

    def __init__(self, problem: str, wait: float = 0) -> None:
        super().__init__(problem)
        self.wait = wait


@dataclasses.dataclass(frozen=True)
class PoliteTransport(httpx.BaseTransport):
    """Answers from the disk cache or, in its turn, from `api_url`. Anything but a good reply raises."""

    api_url: str
    folder: Path
    max_age: float
    interval: float
    timeout: float
    retries: int

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url = httpx.URL(self.api_url).copy_merge_params(request.url.params)
        digest = hashlib.sha256(str(url).encode()).hexdigest()
        file = self.folder / "replies-v1" / digest[:2] / f"{digest}.json"
        if (reply := self._cached(file)) is None:
            file.parent.mkdir(parents=True, exist_ok=True)
            # One URL always takes the same slot, so those who want it at once send a single request.
            slot = filelock.FileLock(self.folder / f"slot-{int(digest, 16) % _AT_ONCE}.lock", _MAX_QUEUE)
            with slot:
                if (reply := self._cached(file)) is None:
                    reply = self._fetch(url, request.headers["User-Agent"])
                    file.with_suffix(".partial").write_text(json.dumps(reply))
                    file.with_suffix(".partial").replace(file)
        return httpx.Response(200, content=json.dumps(reply))

    def _cached(self, file: Path) -> Any:
        with contextlib.suppress(OSError, ValueError):
            if time.time() - file.stat().st_mtime < self.max_age:
                return json.loads(file.read_bytes())
        return None

    def _fetch(self, url: httpx.URL, user_agent: str) -> dict[str, Any]:
        problem, headers = "", {"User-Agent": user_agent}
        for attempt in range(self.retries + 1):
            self._wait_for_turn()
            try:
                with httpx.stream("GET", url, headers=headers, timeout=self.timeout) as response:
                    return _checked(response)
            except httpx.RequestError as error:
                problem, wait = type(error).__name__, 0.0
            except _BusyError as error:
                problem, wait = str(error), error.wait
            self._hold_back(max(wait, min(self.interval * 2 ** (attempt + 1), MAX_WAIT / 2)))
        raise HarnessError(f"Wikipedia failed {self.retries + 1} time(s): {problem}.")

    def _wait_for_turn(self) -> None:
        while True:
            with self._clock_lock():
                wait = self._next_turn() - time.time()
                if wait <= 0:
                    self._clock.write_text(str(time.time() + self.interval))
                    return
            if wait > MAX_WAIT:
                raise HarnessError(f"Wikipedia asked for no more requests in the next {wait:.0f} s.")
            time.sleep(wait)

    def _hold_back(self, seconds: float) -> None:
        with self._clock_lock():
            self._clock.write_text(str(max(self._next_turn(), time.time() + seconds)))

    def _next_turn(self) -> float:
        try:
            return float(self._clock.read_text())
        except (OSError, ValueError):
            return 0

    @property
    def _clock(self) -> Path:
        return self.folder / "next-turn"

    def _clock_lock(self) -> filelock.FileLock:
        return filelock.FileLock(self.folder / "next-turn.lock", poll_interval=0.005)


def _checked(response: httpx.Response) -> dict[str, Any]:
    """The reply's JSON. The API sends its errors with status 200, where they would pass for no results."""
    wait = _retry_after(response.headers.get("Retry-After", ""))
    if response.status_code == 429 or response.is_server_error:
        raise _BusyError(f"HTTP {response.status_code}", wait)
    if response.status_code != 200:
        raise HarnessError(f"Wikipedia answered HTTP {response.status_code}.")
    try:
        reply: dict[str, Any] = json.loads(bounded(response.iter_bytes(CHUNK), "Wikipedia"))
        code = str(reply["error"]["code"]) if "error" in reply else None
        found = {} if code else dict(reply["query"])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise _BusyError("the reply is not the API's JSON", wait) from error
    if code and (code in _BUSY_CODES or code.startswith("internal_api_error")):
        raise _BusyError(f"API error {code}", wait)
    if code:
        raise HarnessError(f"Wikipedia refused the request: API error {code}.")
    if "interwiki" in found:  # A title such as "fr:Paris" belongs to another wiki.
        return {"query": {"pages": {}}}
    if "pages" not in found and "search" not in found:
        raise _BusyError("the reply holds no result", wait)
    return reply


def _retry_after(header: str) -> float:
    """Seconds to wait, given as such or as a date. At most a day, so that a wild one is not for ever."""
    if header.strip().isdecimal():
        return min(float(header), 86_400)
    date = email.utils.parsedate_tz(header)
    return min(email.utils.mktime_tz(date) - time.time(), 86_400) if date else 0
