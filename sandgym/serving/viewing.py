"""The live report over HTTP. It only reads, and no request names a file."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from sandgym.analysis.report.live import LiveReport
from sandgym.records import SetupError
from sandgym.records.text import well_formed
from sandgym.runs.format import encode

MAX_TRANSCRIPTS = 100
"""In one request."""

_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def report_app(report: LiveReport) -> Starlette:
    """The ASGI application. Starlette runs each of these functions in a thread."""

    def page(request: Request) -> Response:
        return Response(report.page(), headers=_HEADERS, media_type="text/html")

    def update(request: Request) -> Response:
        query = request.query_params
        seen, figures = _number(query.get("seen", "")), _number(query.get("figures", ""))
        return _json(report.update(query.get("reading", ""), seen, figures))

    def transcripts(request: Request) -> Response:
        query = request.query_params
        numbers = [_number(text) for text in query.get("ids", "").split(",")]
        if len(numbers) > MAX_TRANSCRIPTS:
            raise HTTPException(400, f"Ask for at most {MAX_TRANSCRIPTS} transcripts at once.")
        return _json(report.transcripts(query.get("reading", ""), numbers))

    routes = [Route("/", page), Route("/update", update), Route("/transcripts", transcripts)]
    return Starlette(routes=routes, exception_handlers={SetupError: _unreadable, OSError: _unreadable})


def _number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 18):
        raise HTTPException(400, "The query takes whole numbers, 0 or more.")
    return int(text)


def _json(data: object) -> Response:
    return Response(encode(data), headers=_HEADERS, media_type="application/json")


def _unreadable(request: Request, error: Exception) -> Response:
    """A folder may be gone for a moment. The page shows why, and asks again."""
    return PlainTextResponse(well_formed(str(error)), 503, _HEADERS)
