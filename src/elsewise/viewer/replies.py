"""What is sent, and what a browser may do with it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

PAGE_SIZE = 50
_NOTHING_ELSE = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src 'self' data:"
VIEWER_POLICY = (
    f"{_NOTHING_ELSE}; script-src 'self'; style-src 'self'; connect-src 'self'; frame-src 'self'; "
    "frame-ancestors 'none'"
)
# A folder may come from somebody else, so nothing in it may run a script. A report's styles stand in the page.
FOLDER_POLICY = f"{_NOTHING_ELSE}; style-src 'unsafe-inline'; frame-ancestors 'self'; sandbox allow-same-origin"
MEDIA = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".png": "image/png",
}


@dataclass(frozen=True)
class Reply:
    body: bytes
    media: str
    status: HTTPStatus = HTTPStatus.OK
    policy: str = FOLDER_POLICY

    @property
    def headers(self) -> dict[str, str]:
        return {
            "Content-Type": self.media,
            "Content-Length": str(len(self.body)),
            "Content-Security-Policy": self.policy,
        }


Questions = dict[str, Callable[[dict[str, str]], Reply]]  # By name, what replies to a query.


def json_reply(data: Any) -> Reply:
    return Reply(json.dumps(data, allow_nan=False).encode(), "application/json")


def refusal(status: HTTPStatus, message: str) -> Reply:
    return Reply(message.encode(errors="replace"), "text/plain; charset=utf-8", status)


def page_of(matches: Any, query: dict[str, str]) -> tuple[Any, dict[str, int]]:
    """Return the matches on the page that is asked for, and where that page lies among all."""
    pages = max(1, -(-len(matches) // PAGE_SIZE))
    page = min(max(1, int(query.get("page", 1))), pages)
    return matches[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], {"page": page, "pages": pages, "matches": len(matches)}
