"""Runs a command in this process, which is much quicker than starting one."""

import json
import logging

from click.testing import CliRunner

from edged.cli.main import edged


def run(*arguments):
    """An unexpected exception is raised, so a traceback fails the test."""
    root, own = logging.getLogger(), logging.getLogger("edged")
    handlers, levels = root.handlers[:], (root.level, own.level)
    root.handlers.clear()  # The command closes the handlers that it finds.
    try:
        return CliRunner().invoke(edged, list(map(str, arguments)), catch_exceptions=False)
    finally:
        root.handlers[:] = handlers
        root.setLevel(levels[0])
        own.setLevel(levels[1])


def run_json(*arguments, status=0):
    result = run(*arguments, "--json")
    assert result.exit_code == status, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]
