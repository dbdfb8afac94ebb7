"""Renders pairs of a template and a payload (JSON on stdin) with Home Assistant's own template engine."""

import asyncio
import json
import sys
import tempfile

from homeassistant.core import HomeAssistant
from homeassistant.helpers.template import Template


async def render(pairs, folder):
    hass = HomeAssistant(folder)
    return [
        Template(text, hass).async_render_with_possible_json_value(value, "ERROR") for text, value in pairs
    ]


with tempfile.TemporaryDirectory() as folder:
    print(json.dumps(asyncio.run(render(json.load(sys.stdin), folder))))
