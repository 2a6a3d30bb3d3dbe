"""Wikipedia itself as a corpus, through the wikipedia-api package."""

import dataclasses
import html
import importlib.util
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sandgym.reading.cache import cache_folder
from sandgym.records import HarnessError, Passage, SetupError, ToolError
from sandgym.search.pages import MAX_QUERY, one_line, split_passages

if TYPE_CHECKING:
    import wikipediaapi

_MAX_SEARCH = 300
_MAX_TITLE_BYTES = 255
_MAX_CHOICES = 100


@dataclasses.dataclass(frozen=True)
class LiveWikipedia:
    """A `Retriever` over Wikipedia's API, for demos and small evaluations: it is too slow to train on.

    `contact` is your own email address or URL, which Wikimedia requires of every client. `api_url` names
    another wiki's `api.php`. All processes that share `cache` share its replies and one rate limit.
    """

    contact: str = dataclasses.field(
        default_factory=lambda: os.environ.get("SANDGYM_CONTACT", ""), repr=False
    )
    language: str = "en"
    api_url: str = dataclasses.field(default_factory=lambda: os.environ.get("SANDGYM_WIKIPEDIA_API", ""))
    cache: str | Path = dataclasses.field(default_factory=lambda: cache_folder() / "live")
    cache_days: float = 30
    requests_per_minute: float = 180
    timeout: float = 15
    retries: int = 3

    def __post_init__(self) -> None:
        if not importlib.util.find_spec("wikipediaapi"):
            raise SetupError("Live Wikipedia needs: pip install 'sandgym[live]'")
        if not (re.fullmatch(r"[ -~]+", self.contact) and re.search(r"\S@\S+\.\S|https?://\S", self.contact)):
            raise SetupError(
                "Wikimedia asks every client for its operator's contact. Set SANDGYM_CONTACT to your own "
                "email address or URL (in ASCII), or pass LiveWikipedia(contact=...) as the corpus."
            )
        if not re.fullmatch(r"[a-z][a-z-]{1,15}", self.language):
            raise SetupError(f'{self.language!r} is not a Wikipedia language code, such as "en".')
        if self.api_url and not re.match(r"https?://\S+$", self.api_url):
            raise SetupError(f"{self.api_url!r} is not the URL of a wiki's api.php.")
        if not (self.requests_per_minute >= 1 and self.timeout > 0 and self.retries >= 0):
            raise SetupError("Live Wikipedia needs requests_per_minute >= 1, timeout > 0 and retries >= 0.")

    def search(self, query: str, k: int) -> list[Passage]:
        """Wikipedia's own ranking, with its snippet of each page."""
        # Bare words only. An agent that could provoke an API error could leave its episode unscored.
        words = " ".join(_words(one_line(query[:MAX_QUERY]).lower()))[:_MAX_SEARCH]
        if k < 1 or not words:
            return []
        pages = self._client([]).search(words, limit=k).pages.values()
        snippets = [(page.title, page.search_meta.snippet) for page in pages if page.search_meta]
        return [
            Passage(title=title, text=one_line(html.unescape(re.sub(r"<[^<>]*>", "", snippet))))
            for title, snippet in snippets[:k]
        ]

    def read(self, title: str) -> list[Passage]:
        """An article, after redirects. A disambiguation page raises `ToolError` with its choices."""
        title = one_line(title.partition("#")[0].replace("_", " "))
        if not title or len(title.encode()) > _MAX_TITLE_BYTES or re.search(r"[][<>{}|\x00-\x1f]", title):
            return []
        replies: list[Any] = []
        client = self._client(replies)
        try:
            client.extracts(client.page(title), prop="extracts|pageprops", ppprop="disambiguation")
        except KeyError as error:
            if error.args != ("extract",):  # How the package meets a page that has no text to extract.
                raise
        # The package keeps no page properties, so they are read from the reply itself.
        page: dict[str, Any] = next(iter(replies[-1].json()["query"]["pages"].values()), {})
        if page.get("ns") != 0 or "missing" in page:
            return []
        if "disambiguation" in page.get("pageprops", {}):
            links = client.page(page["title"]).links
            choices = [f"\n[{name}]" for name, link in links.items() if link.ns == 0][:_MAX_CHOICES]
            raise ToolError(f"That title is ambiguous. Read one of these:{''.join(choices)}")
        if "extract" not in page:
            raise HarnessError("The wiki sent an article with no text. It needs the TextExtracts extension.")
        text = re.sub(r"(?m)^=+ (.*) =+$", r"\1.", page["extract"])
        return [Passage(title=page["title"], text=passage) for passage in split_passages(text)]

    def _client(self, replies: list[Any]) -> "wikipediaapi.Wikipedia":
        """A client holds no connection, so each call has its own, in any thread or process."""
        import wikipediaapi

        from sandgym import __version__
        from sandgym.search.remote.rate_limit import PoliteTransport

        transport = PoliteTransport(
            self.api_url or f"https://{self.language}.wikipedia.org/w/api.php",
            Path(self.cache).expanduser(),
            max_age=self.cache_days * 86_400,
            interval=60 / self.requests_per_minute,
            timeout=self.timeout,
            retries=self.retries,
        )
        return wikipediaapi.Wikipedia(
            f"sandgym/{__version__} ({self.contact})",
            self.language,
            max_retries=0,
            transport=transport,
            event_hooks={"response": [replies.append]},
        )


def _words(text: str) -> list[str]:
    """Without ASCII punctuation, which is search syntax, but for an apostrophe or stop inside a word."""
    return re.findall(r"\w(?:\w|[^\x00-\x7f]|['.](?=\w))*", text)
