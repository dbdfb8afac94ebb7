"""The hook of the daemon under test. It appends each event to a file, with the life that gave it."""

import json
import os


def note(event: dict) -> None:
    with open(os.environ["SOAK_HOOK_FILE"], "ab", buffering=0) as file:  # noqa: PTH123
        file.write(json.dumps([int(os.environ["SOAK_LIFE"]), event]).encode() + b"\n")
