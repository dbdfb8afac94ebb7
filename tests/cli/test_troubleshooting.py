import ast
import re

from edged.cli.commands import init
from tests.support.needs import ROOT


def texts(tree):
    """Every string in the code, with … for what an f-string fills in."""
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def test_every_message_that_the_page_explains_is_in_the_source():
    files = (ROOT / "edged").rglob("*.py")
    source = "\n".join(text for file in files for text in texts(ast.parse(file.read_text())))
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/troubleshooting.md").read_text())
    messages = [message for cell in first_cells for message in re.findall(r"`(.+?)`", cell)]
    assert len(messages) > 40
    assert [message for message in messages if message not in source] == []


def test_every_flag_of_init_is_in_the_manual():
    page = (ROOT / "docs/install.md").read_text()
    assert [option.name for option in init.command.params if f"`{option.opts[0]}" not in page] == []
