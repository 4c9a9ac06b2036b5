"""The WebAgent. It reaches only the hosts that the user names, and each page has its source."""

import hashlib
import re
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import httpx
from markupsafe import Markup

from calibrant.errors import some
from calibrant_loop.agents import Reply
from calibrant_loop.agents.model import without_keys
from calibrant_loop.phases.runtime import Runtime
from calibrant_loop.runs.driver import Choice, Pass

TURNS = 5
MOST_BYTES, SHOWN = 2**21, 12_000


class Browsing(Reply):
    """Either `fetch`, or `notes` with their `sources`."""

    fetch: str | None
    """The URL to read next."""
    notes: str | None
    """The answer, from the pages that you read."""
    sources: list[str]
    """The URLs of those pages."""


def _require_allowed(url: httpx.URL, hosts: Collection[str]) -> None:
    if url.scheme not in ("http", "https") or url.netloc.decode() not in hosts or url.userinfo:
        raise ValueError(f"The only hosts allowed are: {some(hosts, 20)}.")


def _download(url: str, hosts: Collection[str]) -> dict[str, Any]:
    hooks = {"request": [lambda request: _require_allowed(request.url, hosts)]}  # redirects too
    body = b""
    try:
        with (
            httpx.Client(follow_redirects=True, timeout=30, event_hooks=hooks) as client,
            client.stream("GET", url) as response,
        ):
            for chunk in response.iter_bytes():
                if len(body := body + chunk) > MOST_BYTES:
                    break
    except (httpx.HTTPError, ValueError) as error:
        return {"status": 0, "text": f"It could not be read: {error}"}
    text = body.decode(response.encoding or "utf-8", "replace")
    if "html" in response.headers.get("content-type", ""):
        text = Markup(re.sub(r"(?is)<(script|style)\b.*?</\1>|(?=<)", " ", text)).striptags()
    found = {"status": response.status_code, "digest": hashlib.sha256(body).hexdigest()}
    return {**found, "from": str(response.url), "text": without_keys(text[:SHOWN])}


def _page(runtime: Runtime, url: str, hosts: Collection[str]) -> dict[str, Any]:
    """From the run's own record if it is there. A replayed run never goes out."""
    model = runtime.means.model
    known = [each for each in (*model.recorded, *runtime.run.events) if each.get("event") == "page"]
    page = next((each["page"] for each in known if each["page"]["url"] == url), None)
    if page is None:
        absent = {"status": 0, "text": "The recording does not hold it."}
        page = {"url": url, "retrieved": datetime.now(UTC).isoformat(timespec="seconds")}
        page |= absent if model.replay else _download(url, hosts)
    return dict(runtime.run.add("page", page=page)["page"])


def browse(runtime: Runtime, now: Pass, question: str, hosts: Collection[str]) -> Choice:
    pages: list[dict[str, Any]] = []

    def check(turn: Browsing) -> None:
        if turn.fetch:
            try:
                _require_allowed(httpx.URL(turn.fetch), hosts)
            except httpx.InvalidURL as error:
                raise ValueError(str(error)) from error
        elif not set(turn.sources) <= {each["url"] for each in pages if each["status"] == 200}:
            raise ValueError("`sources` may name only pages that you have read.")

    for left in reversed(range(TURNS)):
        context = {"question": question, "hosts": list(hosts), "pages": pages, "left": left}
        turn = runtime.agents.ask(now, "web-agent", Browsing, check, **context)
        if not turn.fetch:
            if turn.notes and turn.sources:
                return Choice("answered", f"{turn.notes} (Sources: {', '.join(turn.sources)})")
            break
        pages.append(_page(runtime, turn.fetch, hosts))
    return Choice("answered", f"Nothing with a source was found on: {question}")
