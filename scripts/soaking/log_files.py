"""The event log's files as the soak sees them: through plain SQLite or as bytes, never through edged."""

import json
import random
import re
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

DATABASE, WAL, STATE = "events.sqlite3", "events.sqlite3-wal", "state.json"
BLOCK_BYTES = 4096  # A page of the disk.
PAGE_BYTES, WAL_HEADER, FRAME_HEADER = 1024, 32, 24  # See sqlite.org/fileformat.html.
FRAME_BYTES = FRAME_HEADER + PAGE_BYTES

_FIELDS = ("id", "seq", "type", "track", "label", "direction", "zone")
# A row's columns lie end to end: an event's id and device, and a count's camera, line and label.
_EVENT, _COUNT = re.compile(rb"([0-9a-f]{16}-a?\d+)soak"), re.compile(rb"beltgate(nut|bolt|washer)")


@dataclass(frozen=True)
class Harm:
    """What lay in some damaged bytes."""

    ids: frozenset[str]  # Of the events in the database pages that they touch.
    has_counts: bool = False
    is_torn: bool = False  # They end the write-ahead log, and so look like a write that the power cut short.


class LogFiles:
    """But for `last_report`, its methods need edged to be down or frozen."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def events(self) -> list[dict]:
        """The main fields of each event. Raises sqlite3.Error if a page is damaged."""
        with self._copy() as db:
            rows = db.execute(
                f"SELECT {', '.join(_FIELDS)} FROM events WHERE other IS NOT '{{\"damaged\":true}}'"
                " AND type IS NOT 'alert'"
            )
            return [{key: value for key, value in zip(_FIELDS, row, strict=True) if value} for row in rows]

    def alerts(self) -> dict[str, str | None]:
        """Each alert's picture, by its id."""
        with self._copy() as db:
            rows = db.execute("SELECT id, other FROM events WHERE type = 'alert'")
            return {
                key: next(iter(re.findall(r'"picture":"(.*?)"', str(other))), None) for key, other in rows
            }

    def counts(self, line: str) -> Counter[tuple[str, str]]:
        """Of all time, since the clock may have put them anywhere."""
        select = "SELECT label, direction, sum(total) FROM counts WHERE line = ? AND kind = '' GROUP BY 1, 2"
        with self._copy() as db:
            return Counter({(label, direction): n for label, direction, n in db.execute(select, [line])})

    def content(self) -> list[tuple] | None:
        """Every event and count, whole. None if they cannot be read."""
        with suppress(sqlite3.Error, UnicodeDecodeError), self._copy() as db:
            return [*db.execute("SELECT * FROM events"), *db.execute("SELECT * FROM counts")]
        return None

    def is_sound(self) -> bool:
        with suppress(sqlite3.Error, UnicodeDecodeError), self._copy() as db:
            return db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return False

    def last_report(self) -> float | None:
        """When edged last noted damage. Its `health` does not tell one report from the next."""
        with suppress(OSError, ValueError, LookupError):
            checkpoint = json.loads((self._folder / STATE).read_bytes())["checkpoint"]
            return json.loads(checkpoint)["notes"]["damage"]["time"]
        return None

    def damage(self, name: str, chance: random.Random) -> Harm:
        """Flips one bit of a file, or overwrites one page of the disk, in the part that is in use."""
        path = self._folder / name
        content = path.read_bytes() if path.exists() else b""
        frames = _frames(content) if name == WAL else []
        if not (used := (frames[-1] + FRAME_BYTES if frames else 0) if name == WAL else len(content)):
            return Harm(frozenset())
        start = chance.randrange(used)
        if chance.random() < 0.5:
            new = bytes([content[start] ^ 1 << chance.randrange(8)])
        else:
            start -= start % BLOCK_BYTES
            size = min(BLOCK_BYTES, len(content) - start)
            new = chance.choice([bytes(size), b"\xff" * size, chance.randbytes(size)])
        with path.open("r+b") as file:
            file.seek(start)
            file.write(new)
        return harm_of(name, content, start, start + len(new))

    @contextmanager
    def _copy(self) -> Iterator[sqlite3.Connection]:
        with tempfile.TemporaryDirectory() as folder:
            for name in (DATABASE, WAL):
                with suppress(FileNotFoundError):
                    shutil.copy(self._folder / name, folder)
            with closing(sqlite3.connect(Path(folder, DATABASE))) as db:
                db.text_factory = lambda data: data.decode(errors="replace")
                yield db


def harm_of(name: str, content: bytes, start: int, end: int) -> Harm:
    """What a file held between two offsets."""
    size, firsts, is_torn = PAGE_BYTES, range(0, len(content), PAGE_BYTES), False
    if name == WAL:
        size, firsts = FRAME_BYTES, _frames(content)
        commits_after = sum(at >= end and any(content[at + 4 : at + 8]) for at in firsts)
        is_torn = commits_after <= 1
    pages = b"".join(content[at : at + size] for at in firsts if at < end and start < at + size)
    pages = b"" if name == STATE else pages  # It is only a copy.
    return Harm(
        frozenset(found.decode() for found in _EVENT.findall(pages)), bool(_COUNT.search(pages)), is_torn
    )


def _frames(wal: bytes) -> list[int]:
    """Where the frames of a write-ahead log start, without those left over from its earlier passes."""
    starts = range(WAL_HEADER, len(wal) - FRAME_BYTES + 1, FRAME_BYTES)
    salts = Counter(wal[at + 8 : at + 16] for at in starts)
    own = wal[16:24] if wal[16:24] in salts else next(iter(salts), None)
    return [at for at in starts if wal[at + 8 : at + 16] == own]
