"""Wikipedia itself as a corpus, through the wikipedia-api package."""

import dataclasses
import html
import importlib.util
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sandgym import __version__
from sandgym.reading.cache import cache_folder
from sandgym.records import HarnessError, Passage, SetupError, ToolError
from sandgym.search.pages import MAX_QUERY, one_line, split_passages

if TYPE_CHECKING:
    import wikipediaapi

_MAX_SEARCH = 300
_MAX_TITLE_BYTES = 255
_MAX_CHOICES = 100
_EMAIL_OR_URL = re.compile(r"\S@\S+\.\S|https?://\S")
_LANGUAGE_CODE = re.compile(r"[a-z][a-z-]{1,15}")
_URL = re.compile(r"https?://\S+$")
#: A word has no ASCII punctuation, which is search syntax, but for an apostrophe or stop inside it.
_WORD = re.compile(r"\w(?:\w|[^\x00-\x7f]|['.](?=\w))*")
_HTML_TAG = re.compile(r"<[^<>]*>")
_HEADING = re.compile(r"^=+ (.*) =+$", re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class LiveWikipedia:
    """A `Retriever` over Wikipedia's API, for demos and small evaluations: it is too slow to train on.

    Args:
        contact: Your own email address or URL, which Wikimedia requires of every client. The default is
            `SANDGYM_CONTACT`.
        language: Which Wikipedia, such as `"en"`.
        api_url: Another wiki's `api.php`. The default is `SANDGYM_WIKIPEDIA_API`, or else Wikipedia's.
        cache: A folder. All processes that share it share its replies and one rate limit.
        cache_days: How long a reply is used again.
        requests_per_minute: The rate limit.
        timeout: Seconds to wait for the wiki, on each try.
        retries: How often a failed request is sent again. After the last try, the episode is unscored.

    Raises:
        SetupError: If a setting is invalid, or `sandgym[live]` is not installed.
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
        fits_in_header = self.contact.isascii() and self.contact.isprintable()
        if not fits_in_header or not _EMAIL_OR_URL.search(self.contact):
            raise SetupError(
                "Wikimedia asks every client for its operator's contact. Set SANDGYM_CONTACT to your own "
                "email address or URL (in ASCII), or pass LiveWikipedia(contact=...) as the corpus."
            )
        if not _LANGUAGE_CODE.fullmatch(self.language):
            raise SetupError(f'{self.language!r} is not a Wikipedia language code, such as "en".')
        if self.api_url and not _URL.match(self.api_url):
            raise SetupError(f"{self.api_url!r} is not the URL of a wiki's api.php.")
        if not (self.requests_per_minute >= 1 and self.timeout > 0 and self.retries >= 0):
            raise SetupError("Live Wikipedia needs requests_per_minute >= 1, timeout > 0 and retries >= 0.")

    def search(self, query: str, k: int) -> list[Passage]:
        """Wikipedia's own ranking, with its snippet of each page.

        Args:
            query: Any text. Only its words are sent.
            k: The most passages to return.
        """
        # Bare words only. An agent that could provoke an API error could leave its episode unscored.
        words = " ".join(_WORD.findall(one_line(query[:MAX_QUERY]).lower()))[:_MAX_SEARCH]
        if k < 1 or not words:
            return []
        passages = []
        for page in self._client([]).search(words, limit=k).pages.values():
            if page.search_meta:
                snippet = html.unescape(_HTML_TAG.sub("", page.search_meta.snippet))
                passages.append(Passage(title=page.title, text=one_line(snippet)))
        return passages[:k]

    def read(self, title: str) -> list[Passage]:
        """An article's passages, after redirects.

        Args:
            title: The article's title. One that is no article gives no passages.

        Raises:
            ToolError: For a disambiguation page. It lists the choices.
        """
        title = one_line(title.partition("#")[0].replace("_", " "))
        if not _is_valid_title(title):
            return []
        page = self._page(title)
        if page.get("ns") != 0 or "missing" in page:
            return []
        if "disambiguation" in page.get("pageprops", {}):
            raise self._ambiguous(page["title"])
        if "extract" not in page:
            raise HarnessError("The wiki sent an article with no text. It needs the TextExtracts extension.")
        text = _HEADING.sub(r"\1.", page["extract"])
        return [Passage(title=page["title"], text=passage) for passage in split_passages(text)]

    def _page(self, title: str) -> dict[str, Any]:
        """A page's text and properties, as the API gives them."""
        replies: list[Any] = []
        client = self._client(replies)
        try:
            client.extracts(client.page(title), prop="extracts|pageprops", ppprop="disambiguation")
        except KeyError as error:
            if error.args != ("extract",):  # How the package meets a page that has no text to extract.
                raise
        # The package keeps no page properties, so they are read from the reply itself.
        pages: dict[str, dict[str, Any]] = replies[-1].json()["query"]["pages"]
        return next(iter(pages.values()), {})

    def _ambiguous(self, title: str) -> ToolError:
        links = self._client([]).page(title).links
        choices = [f"\n[{name}]" for name, link in links.items() if link.ns == 0]
        return ToolError("That title is ambiguous. Read one of these:" + "".join(choices[:_MAX_CHOICES]))

    def _client(self, replies: list[Any]) -> "wikipediaapi.Wikipedia":
        """A client that adds its responses to `replies`. Each call has its own, in any thread or process."""
        import wikipediaapi

        from sandgym.search.remote.rate_limit import RateLimit
        from sandgym.search.remote.wiki_transport import WikiTransport

        cache = Path(self.cache).expanduser()
        transport = WikiTransport(
            api_url=self.api_url or f"https://{self.language}.wikipedia.org/w/api.php",
            cache=cache,
            cache_days=self.cache_days,
            rate_limit=RateLimit(cache, interval=60 / self.requests_per_minute),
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


def _is_valid_title(title: str) -> bool:
    """Whether MediaWiki allows `title`. It answers any other with an error."""
    if not title or len(title.encode()) > _MAX_TITLE_BYTES:
        return False
    return not any(character in "[]<>{}|" or character < " " for character in title)
