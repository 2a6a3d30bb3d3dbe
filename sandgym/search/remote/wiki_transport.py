"""Carries wikipedia-api's requests, with a cache, a rate limit and retries.

That package takes an `httpx` transport, so `httpx` gives the types here. `httpx2` sends the requests.
"""

import contextlib
import dataclasses
import email.utils
import hashlib
import json
import time
from pathlib import Path
from typing import Any

import httpx
import httpx2
import tenacity

from sandgym.atomic import replacing
from sandgym.records import HarnessError
from sandgym.search.remote.http import RetryableError, read_body, tls_context
from sandgym.search.remote.rate_limit import MAX_WAIT, RateLimit

_DAY = 86_400
_BUSY_CODES = (
    "maxlag",
    "ratelimited",
    "readonly",
    "cirrussearch-too-busy-error",
    "cirrussearch-backend-error",
)


@dataclasses.dataclass(frozen=True)
class WikiTransport(httpx.BaseTransport):
    """Answers from the disk cache, or else from `api_url`. Anything but a good reply raises."""

    api_url: str
    cache: Path
    cache_days: float
    rate_limit: RateLimit
    timeout: float
    retries: int

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url = httpx2.URL(self.api_url).copy_merge_params(str(request.url.params))
        reply = self._reply(url, request.headers["User-Agent"])
        return httpx.Response(200, content=json.dumps(reply))

    def _reply(self, url: httpx2.URL, user_agent: str) -> Any:
        digest = hashlib.sha256(str(url).encode()).hexdigest()
        file = self.cache / "replies-v1" / digest[:2] / f"{digest}.json"
        reply = self._cached(file)
        if reply is not None:
            return reply
        file.parent.mkdir(parents=True, exist_ok=True)
        # One URL always takes the same slot, so those who want it at once send a single request.
        with self.rate_limit.slot(int(digest, 16)):
            reply = self._cached(file)
            if reply is None:
                reply = self._get_with_retries(url, user_agent)
                with replacing(file, locked=True) as draft:
                    draft.write_text(json.dumps(reply))
        return reply

    def _cached(self, file: Path) -> Any:
        """The saved reply. `None` if it is missing, stale or damaged."""
        with contextlib.suppress(OSError, ValueError):
            if time.time() - file.stat().st_mtime < self.cache_days * _DAY:
                return json.loads(file.read_bytes())
        return None

    def _get_with_retries(self, url: httpx2.URL, user_agent: str) -> dict[str, Any]:
        # The waits go through the rate limit and not through tenacity, so that every process obeys them.
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(RetryableError),
            stop=tenacity.stop_after_attempt(self.retries + 1),
            after=self._back_off,
            reraise=True,
        )
        try:
            return retrying(self._get, url, user_agent)
        except RetryableError as error:
            raise HarnessError(f"Wikipedia failed {self.retries + 1} time(s): {error}.") from None

    def _back_off(self, state: tenacity.RetryCallState) -> None:
        backoff = tenacity.wait_exponential(multiplier=2 * self.rate_limit.interval, max=MAX_WAIT / 2)
        self.rate_limit.pause(backoff(state))

    def _get(self, url: httpx2.URL, user_agent: str) -> dict[str, Any]:
        self.rate_limit.wait()
        headers = {"User-Agent": user_agent}
        try:
            with httpx2.stream(
                "GET", url, headers=headers, timeout=self.timeout, verify=tls_context()
            ) as response:
                return self._read(response)
        except httpx2.RequestError as error:
            raise RetryableError(type(error).__name__) from error

    def _read(self, response: httpx2.Response) -> dict[str, Any]:
        try:
            return _checked_reply(response)
        except RetryableError:
            self.rate_limit.pause(_retry_after(response.headers.get("Retry-After", "")))
            raise


def _checked_reply(response: httpx2.Response) -> dict[str, Any]:
    """The reply's JSON. The API sends its errors with status 200, where they would pass for no results."""
    if response.status_code == 429 or response.is_server_error:
        raise RetryableError(f"HTTP {response.status_code}")
    if response.status_code != 200:
        raise HarnessError(f"Wikipedia answered HTTP {response.status_code}.")
    try:
        reply: dict[str, Any] = json.loads(read_body(response, "Wikipedia"))
        if "error" in reply:
            raise _api_error(str(reply["error"]["code"]))
        result = dict(reply["query"])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise RetryableError("the reply is not the API's JSON") from error
    if "interwiki" in result:  # A title such as "fr:Paris" belongs to another wiki.
        return {"query": {"pages": {}}}
    if "pages" not in result and "search" not in result:
        raise RetryableError("the reply holds no result")
    return reply


def _api_error(code: str) -> HarnessError:
    if code in _BUSY_CODES or code.startswith("internal_api_error"):
        return RetryableError(f"API error {code}")
    return HarnessError(f"Wikipedia refused the request: API error {code}.")


def _retry_after(header: str) -> float:
    """Seconds to wait, given as such or as a date. At most a day, so that a wild one is not for ever."""
    if header.strip().isdecimal():
        return min(float(header), _DAY)
    date = email.utils.parsedate_tz(header)
    if date is None:
        return 0
    return min(email.utils.mktime_tz(date) - time.time(), _DAY)
