"""The history: /events and /counts.csv, as `edged events` and `edged counts` give it, and its /media."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.abc import AbstractStreamWriter

from edged.core.errors import InputError, Overloaded, suggestion
from edged.core.payloads import Json, dumps
from edged.events import counts, queries
from edged.events.periods import ALL_TIME, parse_period
from edged.events.queries import to_csv
from edged.events.reader import Reader
from edged.imaging.mask import masked_jpeg
from edged.outputs.output import Device
from edged.outputs.web import connections
from edged.outputs.web.answers import JPEG, JSON, Refusal, switch

DEFAULT_LIMIT = 1000  # Of events, where the request names no period.
MAX_QUERIES = 8
MAX_TRANSFER_S = 600.0  # Of a saved file.

_TYPES = {".jpg": JPEG, ".mp4": "video/mp4"}
_PARAMETERS = ("since", "day", "camera", "label", "local", "csv", "json", "bom")

Batches = Iterable[list[Json]]


class HistoryRoutes:
    """Serves the history. It is read on a thread and sent in pieces, so a long answer holds up nobody."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._queries = 0
        self._one_at_a_time, self._masking = asyncio.Lock(), asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        """Returns the routes to add to the app."""
        return [
            web.get("/events", self._events, allow_head=False),
            web.get("/counts.csv", self._counts, allow_head=False),
            web.get("/page/choices", self._choices, allow_head=False),
            web.get("/media/{path:.+}", self._file),
        ]

    async def _events(self, request: web.Request) -> web.StreamResponse:
        given = _parameters(request, (*_PARAMETERS, "type", "limit", "before"))
        period, as_csv = parse_period(given("since"), given("day"), time.time()), switch(request, "csv")
        limit = DEFAULT_LIMIT if period == ALL_TIME and not as_csv else None
        if typed := given("limit"):
            limit = int(typed) if typed.isdecimal() and len(typed) < 10 else 0
        types = queries.parse_types(request.query.getall("type", []))
        query = queries.EventQuery(
            period, given("camera"), given("label"), types, limit, given("before"), switch(request, "local")
        )
        columns = queries.COLUMNS if as_csv else None
        return await self._answer(request, partial(queries.find_events, query=query), columns)

    async def _counts(self, request: web.Request) -> web.StreamResponse:
        given, now = _parameters(request, (*_PARAMETERS, "by", "zones", "kinds")), time.time()
        period = parse_period(given("since"), given("day"), now, default_day="today")
        by = (given("by") or "hour").lower()
        switches = {name: switch(request, name) for name in ("local", "zones", "kinds")}
        query = counts.CountQuery(period, by, given("camera"), given("label"), **switches)
        cameras = self._device.config.cameras
        find = partial(counts.find_counts, query=query, cameras=cameras, now=now)
        if switch(request, "json"):
            return await self._answer(request, find, None)
        columns = await asyncio.to_thread(counts.count_columns, self._device.log.reader, query, cameras)
        return await self._answer(request, find, columns)

    async def _choices(self, request: web.Request) -> web.StreamResponse:
        return await self._answer(request, queries.find_choices, None)

    async def _file(self, request: web.Request) -> web.StreamResponse:
        folder = self._device.config.state_dir / queries.MEDIA_FOLDER
        file = await asyncio.to_thread(_find, folder, request.match_info["path"])
        if file is None:
            raise Refusal(404, "there is no such picture or clip; old ones go as the history's limits say")
        if (mask := self._device.still_to_mask(str(file.relative_to(folder.resolve())))) is None:
            raise Refusal(403, "this is not served: its camera is private or unknown, or has a newer mask")
        headers = {"Content-Type": _TYPES[file.suffix], "Cache-Control": "private, no-cache"}
        if not mask:
            return _File(file, headers=headers)
        async with self._masking:  # A whole picture is large, and the History asks for many.
            return web.Response(body=await asyncio.to_thread(masked_jpeg, file, mask), headers=headers)

    async def _answer(
        self, request: web.Request, find: Callable[[Reader], Batches], columns: Sequence[str] | None
    ) -> web.StreamResponse:
        """Sends CSV of these columns, or without them a JSON array."""
        history = self._device.log.reader
        if self._device.config.history is None:
            raise Refusal(404, "this device keeps no history; remove history: false from its config")
        if self._queries >= MAX_QUERIES:
            raise Overloaded(f"{MAX_QUERIES} queries of the history are under way; try again")

        def batches() -> Iterator[list[Json]]:
            history.check_camera(request.query.get("camera") or None, self._device.config.cameras)
            yield from find(history)

        pieces = to_csv(columns, batches()) if columns else _to_json(batches())
        # Without the mark, Excel does not take the file for UTF-8. With it, a script misreads the first name.
        if columns and switch(request, "bom"):
            pieces = (piece if number else f"\ufeff{piece}" for number, piece in enumerate(pieces))
        answer = web.StreamResponse(headers={"Content-Type": "text/csv; charset=utf-8" if columns else JSON})
        self._queries += 1
        try:
            while (piece := await self._next(pieces)) is not None:
                await answer.prepare(request)  # Only now, since a refusal comes before the first piece.
                connections.allow(request, connections.IDLE_S)
                await answer.write(piece.encode(errors="replace"))
            return answer
        except Exception:
            if answer.prepared and request.transport:  # A broken connection shows that the rest is missing.
                request.transport.abort()
            raise
        finally:
            self._queries -= 1

    async def _next(self, pieces: Iterator[str]) -> str | None:
        async with self._one_at_a_time:
            return await asyncio.to_thread(next, pieces, None)


class _File(web.FileResponse):
    """A file's answer, with time for a long clip to pass a slow link."""

    async def prepare(self, request: web.BaseRequest) -> AbstractStreamWriter | None:
        connections.allow(request, MAX_TRANSFER_S)
        try:
            return await super().prepare(request)
        finally:
            connections.allow(request, connections.IDLE_S)


def _find(folder: Path, path: str) -> Path | None:
    """The file, if it is still inside the folder once links and `..` are followed."""
    with suppress(OSError, ValueError, RuntimeError):
        file = (folder / path).resolve()
        if file.is_relative_to(folder.resolve()) and file.suffix in _TYPES and file.is_file():
            return file
    return None


def _parameters(request: web.Request, known: Collection[str]) -> Callable[[str], str | None]:
    """A function that gives a parameter, or None if it is empty. A misspelt one would filter nothing."""
    for name in request.query.keys() - known:
        hint = suggestion(name[:40], known) or f"; there are {', '.join(known)}"
        raise InputError(f"unknown parameter {name[:40]!r}{hint}")
    return lambda name: request.query.get(name) or None


def _to_json(batches: Batches) -> Iterator[str]:
    separator = "["
    for batch in filter(None, batches):
        yield separator + dumps(batch)[1:-1]
        separator = ","
    yield "[]" if separator == "[" else "]"
