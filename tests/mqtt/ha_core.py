"""Runs the real Home Assistant core, and writes each change of state to FOLDER/states as a line of JSON.

Usage, in an empty network namespace: ha_core.py FOLDER BROKER_SOCKET

FOLDER has a configuration.yaml that is written as JSON. The broker's Unix socket is the only way out.
In place of a phone, the picture of each notification is written to FOLDER/notified, and that of each image
entity to FOLDER/ENTITY.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.auth import auth_manager_from_config
from homeassistant.components.image import async_get_image
from homeassistant.components.network import util
from homeassistant.setup import async_setup_component

FOLDER, BROKER_SOCKET = Path(sys.argv[1]), sys.argv[2]


async def copy(reader, writer):
    while data := await reader.read(2**16):
        writer.write(data)
    writer.close()


async def pass_to_broker(reader, writer):
    broker_reader, broker_writer = await asyncio.open_unix_connection(BROKER_SOCKET)
    await asyncio.gather(copy(reader, broker_writer), copy(broker_reader, writer), return_exceptions=True)


def record(event):
    new = event.data["new_state"]
    line = [event.data["entity_id"], new and new.state, new and dict(new.attributes)]
    with (FOLDER / "states").open("a") as states:
        states.write(json.dumps(line, default=str) + "\n")


async def save_image(hass, entity, name):
    (FOLDER / f"{name}.partial").write_bytes((await async_get_image(hass, entity)).content)
    (FOLDER / f"{name}.partial").replace(FOLDER / name)


async def main():
    await asyncio.start_server(pass_to_broker, "127.0.0.1", 1883)
    util.async_get_source_ip = lambda _target: "127.0.0.1"  # It would probe outside addresses.
    (FOLDER / ".storage").mkdir(exist_ok=True)
    http = {"version": 1, "key": "http", "data": {"server_host": ["127.0.0.1"]}}
    (FOLDER / ".storage/http").write_text(json.dumps(http))
    config = json.loads((FOLDER / "configuration.yaml").read_text())

    hass = core.HomeAssistant(str(FOLDER))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth_manager_from_config(hass, [], [])
    hass.bus.async_listen("state_changed", core.callback(record))

    async def notify(call):
        await save_image(hass, call.data["data"]["image"].removeprefix("/api/image_proxy/"), "notified")

    async def show(event):
        new = event.data["new_state"]
        if new and new.domain == "image" and new.state not in ("unknown", "unavailable"):
            await save_image(hass, new.entity_id, new.entity_id)

    hass.services.async_register("notify", "mobile_app_phone", notify)
    hass.bus.async_listen("state_changed", show)
    for domain in ("homeassistant", "http", "mqtt"):
        assert await async_setup_component(hass, domain, config), domain
    if not hass.config_entries.async_entries("mqtt"):
        flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
        broker = {"broker": "127.0.0.1", "other_settings": {"set_client_cert": False, "set_ca_cert": "off"}}
        done = await hass.config_entries.flow.async_configure(flow["flow_id"], broker)
        assert done["type"] == "create_entry", done
    assert await async_setup_component(hass, "automation", config)
    await hass.async_start()
    await asyncio.Event().wait()


logging.basicConfig(level=logging.WARNING)
asyncio.run(main())
