"""The README and docs/, as a reader follows them."""

import re
from pathlib import Path

import pytest
import yaml

from edged.config.schema import Config
from tests.config.files import load
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FOR_DEVELOPERS = [ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs/development").glob("*.md"))]
each_page = pytest.mark.parametrize(
    "page", [*PAGES, *FOR_DEVELOPERS, ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^):]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def examples(page):
    return re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())


@each_page
def test_links_and_anchors_resolve(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path)


@pytest.mark.parametrize("pages", [PAGES, FOR_DEVELOPERS], ids=["README", "CONTRIBUTING"])
def test_the_first_page_leads_to_every_other(pages):
    assert set(pages[1:]) <= {path for path, _ in links(pages[0])}


def test_the_pages_that_messages_and_scripts_name_are_there():
    files = [*(ROOT / "edged").rglob("*.py"), *filter(Path.is_file, (ROOT / "scripts").iterdir())]
    named = {name for file in files for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_readmes_config_is_accepted():
    (example,) = examples(PAGES[0])
    assert load(example).cameras["door"].lines


def test_the_configs_of_every_page_are_accepted(tmp_path, monkeypatch):
    monkeypatch.setenv("DOOR_PASSWORD", "secret")
    monkeypatch.setenv("EDGED_TOKEN", "0123456789abcdef" * 2)
    (tmp_path / "mqtt.password").write_text("secret")
    for certificate in ("ca.crt", "AmazonRootCA1.pem", "porch.crt", "porch.key"):
        (tmp_path / certificate).touch()
    (tmp_path / "hooks.py").write_text("handle = print")
    texts = [text for page in PAGES for text in examples(page)]
    configs = [text for text in texts if yaml.safe_load(text).keys() & Config.model_fields.keys()]
    assert len(configs) >= 10
    for text in configs:
        load(text if "models:" in text else "models: {a: {path: a}}\n" + text, tmp_path / "edged.yaml")
