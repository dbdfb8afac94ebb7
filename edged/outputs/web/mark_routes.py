"""The routes of the page's "This is wrong", which do what `edged mark` does."""

from aiohttp import web

from edged.outputs.output import Device
from edged.outputs.web.answers import json_response
from edged.outputs.web.command_routes import carry_out


def mark_routes(device: Device) -> list[web.RouteDef]:
    """Returns the routes. Each answers with all the marks."""

    async def answer(request: web.Request) -> web.Response:
        given = request.match_info
        return json_response(await carry_out(device, given.get("name", "marks"), given.get("id", "")))

    return [web.get("/page/marks", answer), web.post("/page/marks/{id}/{name:mark|unmark}", answer)]
