"""The example and the manual, held against the loader."""

import re

import yaml

from edged.config import camera, model, network, schema
from edged.config.loader import load_config
from tests.config.files import load
from tests.support.needs import ROOT

EXAMPLE = ROOT / "config/edged.yaml"
MANUAL = (ROOT / "docs/configuration.md").read_text()
SECTIONS = {
    "Top level": (schema.Config, lambda keys: keys),
    "mqtt": (network.MqttConfig, lambda keys: {"mqtt": keys}),
    "http": (network.HttpConfig, lambda keys: {"http": keys}),
    "models": (model.ModelConfig, lambda keys: {"models": {"a": {"path": "a"} | keys}}),
    "cameras": (camera.CameraConfig, lambda keys: {"cameras": {"a": {"source": "0"} | keys}}),
}


def rows(title):
    table = MANUAL.split(f"\n## {title}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"(?m)^\| `(\w+)` \| (.*?) \|", table))


def loaded(document):
    return load(yaml.safe_dump({"models": {"a": {"path": "a"}}, "cameras": {}} | document))


def test_the_example_loads_as_it_is_and_with_every_suggestion_taken(tmp_path):
    assert load_config(EXAMPLE).config.cameras["door"].model == "detector"
    (tmp_path / "mqtt-password").write_text("secret")
    config = load(re.sub(r"(?m)^( *)# ( *\w+:)", r"\1\2", EXAMPLE.read_text()), tmp_path / "edged.yaml")
    door = config.cameras["door"]
    assert config.http and config.mqtt.password and door.zones and door.lines and door.source.passwords


def test_the_manual_lists_every_key_with_its_default():
    for title, (kind, placed) in SECTIONS.items():
        assert set(rows(title)) == set(kind.model_fields)
        for key, default in rows(title).items():
            if literal := re.fullmatch("`([^`]*)`", default):
                assert loaded(placed({key: yaml.safe_load(literal[1])})) == loaded(placed({})), key
            elif default == "none":
                assert not kind.model_fields[key].default, key
            elif default == "required":
                assert kind.model_fields[key].is_required(), key
