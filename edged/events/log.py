"""The event log, as the daemon has it: on disk while that works, and in memory while it does not."""

import math
import operator
import secrets
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from edged.config.camera import GONE_S
from edged.config.schema import Config, HistoryConfig
from edged.core.backoff import Backoff
from edged.core.events import Event, published
from edged.core.payloads import LOOK_FIELDS, Json, dumps, event_json
from edged.core.problems import Problems
from edged.core.watchdog import MAX_DISK_STALL_S, heartbeat
from edged.events.clock import Clock, SystemClocks
from edged.events.cursor import Cursor
from edged.events.database import DISK_ERRORS, Database, NewerFormat, is_corruption
from edged.events.file import FolderHeld, LogFile
from edged.events.reader import LogUnavailable, Reader
from edged.events.retention import Retention
from edged.events.rows import NO_LINE, OF_ZONE, EventRow, StateRow, ZoneRow
from edged.events.state import CURSORS, Owed, State, save_copy
from edged.events.sums import Stay, peaks_of
from edged.events.tally import Tally, follow_day
from edged.events.watched import WatchedTime, dated

MAX_MEMORY_EVENTS = 15_000  # While the disk fails.
RECENT_EVENTS = 100  # They stay in memory, so that an output that keeps up never reads the disk.
READ_BATCH = 1000  # Events, when a line is counted again.
CHECKPOINT_S, IDLE_CHECKPOINT_S = 300.0, 1800.0  # While events come, and while only time is watched.
DAMAGE_SHOWN_S = 86400.0
LATE_S = 90.0  # An entry or exit is taken to reach the log within this time.

_IN_MEMORY = "until then, events and counts are kept in memory only"


class StoredEvent(NamedTuple):
    """An event that is in the log, with its payload as it is published."""

    event: Event
    payload: Json


class _Checkpoint(NamedTuple):
    number: int
    marks: tuple[int, ...]  # If these differ, another is due at once.
    uptime: float
    epoch: int = 0


class EventLog:
    """Events, their counts, the time watched and the state. It never raises, but reports problems.

    Only one thread, the writer, may call the methods from `configure` on, which wait for the disk.
    """

    def __init__(self, config: Config, problems: Problems, system: SystemClocks) -> None:
        self.on_change: Callable[[], None] = lambda: None  # Called when `maintain` has something to save.
        self.is_usable = True  # If not, another daemon holds the folder or a newer version wrote it.
        self.failure: str | None = None  # Why the disk is not in use.
        self.tallies: Mapping[str, Tally] = {}  # Copies as of the last commit, replaced at each change.
        self.clock = Clock(system, [])
        self._config, self._system, self._folder = config, system, config.state_dir
        self._file = LogFile(self._folder, self._note_damage)
        self._retention = Retention(self._folder)
        self._retry = Backoff(1.0, 4.0)
        self._is_suspect = self._is_loaded = False
        self.reader = self._new_reader()
        self._lock = threading.RLock()  # For what follows. It is never held while waiting for the disk.
        self._state = State()
        self._cursors: dict[str, Cursor] = {}
        self._memory: deque[EventRow] = deque()  # The recent events, and all that the file lacks.
        self._watched = WatchedTime()
        # Ids stay unique where `seq` repeats: with a log that was lost, or copied to another board.
        self._run = secrets.token_hex(8)
        self._visible = self._saved = 0  # The newest event that the outputs see, and that the file has.
        self._changes = self._visible_changes = 0
        self._saved_cursors: dict[str, Owed] = {}
        self._checkpoint = _Checkpoint(0, (), 0.0)
        self._uncopied: StateRow | None = None
        problems.watch("outbox", lambda: self.failure)
        problems.watch("history", self._history_problem)
        self._follow_config()
        self._commit()

    @property
    def limits(self) -> HistoryConfig:
        """The history's limits. With `history: false` they are the last that it had."""
        return self._config.history or HistoryConfig(**self.recall("history") or {})

    @property
    def used_bytes(self) -> int:
        """What the events and counts take of the disk."""
        return self._retention.used_bytes

    @property
    def is_changed(self) -> bool:
        """Whether a note or a cursor waits to be saved."""
        is_changed = self._changes != self._visible_changes or self._owed() != self._saved_cursors
        return is_changed and not self.failure

    @property
    def outputs(self) -> list[str]:
        """The names of all cursors, with those that an earlier run has left."""
        return list(self._cursors)

    def tally(self, camera: str) -> Tally:
        """A camera's tally as of the last commit. It must not be changed."""
        return self.tallies.get(camera) or Tally()

    def recent(self, count: int) -> list[Json]:
        """The payloads of the latest events, oldest first."""
        with self._lock:
            rows = list(islice((row for row in reversed(self._memory) if row.number <= self._visible), count))
        return [row.published() for row in reversed(rows)]

    def cursor(self, output: str) -> Cursor:
        """An output's place in the log."""
        with self._lock:
            if output not in self._cursors:
                self._cursors[output] = Cursor(self._fetch, lambda: self.on_change())
                self._cursors[output].advance(self._visible)
            return self._cursors[output]

    def recall(self, name: str) -> Any:
        """The note of that name, or None. It must not be changed."""
        return self._state.notes.get(name)

    def remember(self, name: str, value: object) -> None:
        """Keeps a note, which is any JSON value, across restarts. None removes it."""
        with self._lock:
            if value == self.recall(name):
                return
            notes = self._state.notes | {name: value}
            self._state.notes = {key: note for key, note in notes.items() if note is not None}
        self._note_change()

    def is_paused(self, camera: str) -> bool:
        """Whether a command has paused the camera."""
        return bool(self.recall(f"paused/{camera}"))

    def set_paused(self, camera: str, paused: bool) -> None:
        """Notes a camera's pause, or its end."""
        self.remember(f"paused/{camera}", paused or None)

    def add_watched(self, camera: str, lines: Collection[str], since: float, until: float) -> None:
        """Notes that a camera, its lines and its zones were watched between two monotonic moments."""
        if self._config.history:
            ahead_s = self.clock.read() - self._system.monotonic()
            times = since + ahead_s, until + ahead_s
            config = self._config.cameras.get(camera)
            zones = [OF_ZONE + zone for zone in config.zones] if config else []
            self._watched.add(camera, [*(lines or [NO_LINE]), *zones], self.clock.epoch.number, *times)

    def check(self) -> None:
        """Reads the whole file, and has it mended if anything is damaged. It takes long, on any thread."""
        heartbeat(MAX_DISK_STALL_S)
        with suppress(LogUnavailable):
            if self.is_usable and not self.reader.read(Database.is_whole):
                self._suspect()

    def configure(self, config: Config) -> None:
        """Applies a config to the events that come after it."""
        self._config = config
        self._retention.hurry()
        self._follow_config()
        self._commit()

    def append(self, events: Sequence[Event]) -> list[StoredEvent]:
        """Numbers the events, and stores them in one transaction with what they add to the counts."""
        rows = self._add(events, self.clock.place)
        self._commit()
        return [
            StoredEvent(*pair) for pair in zip(published(events), (r.published() for r in rows), strict=True)
        ]

    def reset_counts(self, camera: str) -> None:
        """Sets the counts of a camera's lines to zero."""
        for counts in self._state.tally(camera).lines.values():
            counts.reset()
            counts.after = self._state.number
        self._note_change()
        self._commit()

    def flush(self) -> None:
        """Writes all that is known, as for a command that is about to read the file."""
        self._retry.reset()
        self._commit(everything=True)

    def maintain(self) -> None:
        """Saves, mends, resets and prunes as is due. Call it every few seconds."""
        time.tzset()  # For all local days and hours. The C library would keep the time zone of the start.
        self.clock.read()
        for camera, config in self._config.cameras.items():
            for name, line in config.lines.items():
                with suppress(LogUnavailable):
                    self._follow_reset_at(camera, name, line.reset_at)
        self._commit()
        self._tidy()

    def close(self) -> None:
        """Saves what it can, and lets go of the folder."""
        self.flush()
        self._retention.hurry()
        self._tidy()
        self.is_usable = False
        self._file.close()
        self._file.release()

    def _add(self, events: Sequence[Event], place: Callable[[float], tuple[int, float]]) -> list[EventRow]:
        """Applies events to the state in memory. `place` gives a time's epoch, and its correction."""
        state, rows = self._state, list[EventRow]()
        for event in events:
            state.tally(event.camera).apply(event)
        for event in published(events):
            state.number, state.seq = state.number + 1, state.seq + (not event.alert)
            serial = f"a{state.number}" if event.alert else state.seq
            payload = event_json(event, f"{self._run}-{serial}", self._config.device, state.seq)
            if event.event is not None:
                payload["event"] = next(row for row in reversed(rows) if row.type != "alert").published()
            if event.look and event.type == "appeared":
                payload |= {key: vars(event)[key] for key in LOOK_FIELDS}
            epoch, shift_s = place(event.time)
            rows.append(
                EventRow.of(payload, state.number, epoch, bool(self._config.history)).shifted(shift_s)
            )
        if any(event.type == "cleared" and not event.previous for event in events):
            self._note_change()  # It has no row from which to apply it again.
        elif len(rows) < len(events):
            self._visible_changes = -1  # Whether a label holds is shown, and not stored.
        with self._lock:
            self._memory += rows
        return rows

    def _follow_config(self) -> None:
        for camera, config in self._config.cameras.items():
            self._state.tally(camera).follow_lines(config.lines, self._state.number)
        self._note_change()
        if history := self._config.history:
            self.remember("history", {"keep_days": history.keep_days, "keep_mb": history.keep_mb})

    def _follow_reset_at(self, camera: str, line: str, reset_at: int | None) -> None:
        lines, crossings = self._state.tally(camera).lines, partial(self._crossings, camera, line)
        if counts := follow_day(lines[line], reset_at, self.clock, crossings, self._state.number):
            lines[line] = counts
            self._note_change()

    def _commit(self, everything: bool = False) -> None:
        """Writes what the file lacks, and then shows it to the outputs, whether or not that worked."""
        changes = self._changes
        while self.is_usable and self._retry.is_due:  # Twice only if the first try finds damage.
            with self._reporting_failure():
                is_mending = self._is_suspect
                self._write(self._connect(is_mending), everything)
                self.failure, self._is_suspect = None, self._is_suspect and not is_mending
                self._retry.reset()
                break
        if self._visible != self._state.number or self._changes != self._visible_changes:
            self._visible_changes = changes
            self.tallies = {camera: tally.copy() for camera, tally in self._state.tallies.items()}
        with self._lock:
            self._visible = self._state.number
            while len(self._memory) > (MAX_MEMORY_EVENTS if self.failure else RECENT_EVENTS):
                self._memory.popleft()
        for cursor in list(self._cursors.values()):
            cursor.advance(self._visible)

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except FolderHeld:
            self._give_up(f"another edged is using {self._folder}; give each its own state_dir")
        except NewerFormat:
            self._give_up(f"{self._folder} is from a newer edged and is left as it is; upgrade edged")
        except (*DISK_ERRORS, LogUnavailable) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            advice = "free some space or mend state_dir"
            self.failure = f"cannot write to {self._file.path}: {cause}; {advice}; {_IN_MEMORY}"
            self._retry.fail()
            if is_corruption(error) and not self._is_suspect:
                self._is_suspect = True
                self._retry.reset()
            if self._file.db and getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                with suppress(*DISK_ERRORS):  # Once the WAL is folded in, its space is used again.
                    self._file.db.execute("PRAGMA wal_checkpoint(RESTART)")
            else:
                self._file.close()

    def _give_up(self, words: str) -> None:
        self.failure, self.is_usable = f"{words}; {_IN_MEMORY}", False
        self._file.close()

    def _connect(self, is_mending: bool) -> Database:
        if self._file.db and self._file.is_open and not is_mending:
            return self._file.db
        self._retention.check_disk()
        try:
            db = self._file.open(is_mending)
        except DISK_ERRORS:
            if not self._is_loaded and self.reader.exists():  # A disk that takes no writes may still be read.
                self._load(self.reader.read(partial(State.load, self._folder)))
            raise
        self.reader = self._new_reader()
        stored = State.load(self._folder, db)
        if not self._is_loaded or stored.number > self._state.number:
            self._load(stored)
        elif not stored.epochs:  # The folder has been emptied, so what is still in memory is written again.
            self._saved = 0
        self._note_change()
        return db

    def _load(self, stored: State) -> None:
        """Takes over a stored state, ends what a crash left open in it, and adds what has happened since."""
        for epoch in stored.epochs[-1:]:
            self._checkpoint = _Checkpoint(0, (), epoch.last_s, epoch.number)
        since, clock = self._state, Clock(self._system, stored.epochs)
        last_epoch = (stored.epochs or [clock.epoch])[-1].number
        with self._lock:
            rows, self._memory, stored.notes = self._memory, deque(), stored.notes | since.notes
            self._state, self.clock, self._watched, self._is_loaded = stored, clock, WatchedTime(), True
            self._saved = stored.number
            self._note_change()
            self._run = secrets.token_hex(8)  # The numbers that follow may already have been used in an id.
            closing = [event for tally in stored.tallies.values() for event in tally.closing_events()]
            self._add(closing, lambda _: (last_epoch, 0.0))
            self._follow_config()
            for output in stored.cursors | self._cursors:
                self.cursor(output).put_behind(stored.cursors.get(output, []), stored.number)
            for row in rows:
                moved = row.number + stored.number, row.seq + stored.seq
                self._memory.append(row._replace(number=moved[0], seq=moved[1], epoch=clock.epoch.number))
                stored.tally(row.camera).apply(row.event())
            for camera, tally in stored.tallies.items():
                tally.known = since.tally(camera).known
            stored.number, stored.seq = stored.number + since.number, stored.seq + since.seq

    def _write(self, db: Database, everything: bool) -> None:
        uptime, epochs, state, last = self.clock.read(), self.clock.epochs(), self._state, self._checkpoint
        moves = [each for each in epochs if abs(each.offset_s - each.dated_by_s) >= 1]
        moves = moves if everything or self.clock.is_settled else []
        marks = self._changes, epochs[-1].number, epochs[-1].trusted
        now = _Checkpoint(state.number, marks, uptime, epochs[-1].number)
        interval_s = CHECKPOINT_S if now.number > last.number else IDLE_CHECKPOINT_S
        is_checkpoint = everything or moves or now.marks != last.marks or uptime - last.uptime >= interval_s
        rows, cursors = self._in_memory(self._saved, state.number, len(self._memory)), self._owed()
        if not (rows or is_checkpoint or cursors != self._saved_cursors):
            return
        spans = self._watched.unwritten() if is_checkpoint else []
        # A cursor that is lost with the power costs only a repeat, so it does not wait for the disk.
        db.execute(f"PRAGMA synchronous = {'FULL' if rows or is_checkpoint else 'NORMAL'}")
        with db.transaction():
            db.add_events(rows)
            for span in dated(spans, epochs):
                db.put(span)
            db.merge(self._unwritten_peaks(db, state.tallies) if is_checkpoint else (), operator.or_)
            for epoch in moves:
                db.redate(epoch.number, epoch.offset_s - epoch.dated_by_s)
                epoch.dated_by_s = epoch.offset_s
            db.put(StateRow(CURSORS, dumps(cursors)))
            if is_checkpoint:
                state.epochs, state.cursors = epochs, cursors
                db.put(checkpoint := state.checkpoint())
        self._saved, self._saved_cursors = state.number, cursors
        if is_checkpoint:
            self._checkpoint = now
            self._uncopied = checkpoint if moves or now[:2] != last[:2] else self._uncopied
            self.clock.redated(moves)
            self._watched.forget(spans, ended_before_s=uptime - CHECKPOINT_S)

    def _unwritten_peaks(self, db: Database, tallies: Mapping[str, Tally]) -> list[ZoneRow]:
        """The zones' peaks since the last checkpoint. Who is still inside is so but for the last `gone_s`."""
        doubt_s = 1 + max(
            (camera.tracking.gone_s or GONE_S for camera in self._config.cameras.values()), default=0
        )
        inside = [event for tally in tallies.values() for event in tally.entered if self._config.history]
        entries = [(event, *self.clock.place(event.time)) for event in inside]
        last, peaks = self._checkpoint, []
        for epoch in (each for each in self.clock.epochs() if each.number >= last.epoch):
            since = (last.uptime if epoch.number == last.epoch else epoch.first_s) + epoch.dated_by_s
            since, until = since - doubt_s - LATE_S, epoch.last_s + epoch.dated_by_s - doubt_s
            stays = list(db.stays(since, epoch.number))
            for event, entered_in, shift_s in (each for each in entries if each[1] <= epoch.number):
                start = event.time + shift_s if entered_in == epoch.number else -math.inf
                zone = ZoneRow(0, event.camera, event.zone or "", event.label, event.kind or "", epoch.number)
                stays.append(Stay(max(start, until), start, zone))
            peaks += peaks_of(sorted(stays, reverse=True), since)
        return peaks

    def _tidy(self) -> None:
        """Copies a new checkpoint, and prunes."""
        if not (db := self._file.db):
            return
        with self._reporting_failure():
            owed = [(self._checkpoint.number, None), *chain(*self._owed().values())]
            waiting = max((cursor.waiting for cursor in list(self._cursors.values())), default=0)
            self._retention.run(db, self.limits, self.clock, owed, waiting)
        with suppress(OSError):  # The log's own next write tells of a failing disk.
            if self._uncopied and not self.failure:
                save_copy(self._folder, self._uncopied)
                self._uncopied = None

    def _owed(self) -> dict[str, Owed]:
        return {output: cursor.owed for output, cursor in list(self._cursors.items()) if cursor.owed}

    def _in_memory(self, after: int, through: int, count: int) -> list[EventRow]:
        with self._lock:
            skipped = max(0, after + 1 - self._memory[0].number) if self._memory else 0
            return [row for row in islice(self._memory, skipped, skipped + count) if row.number <= through]

    def _fetch(self, after: int, through: int, count: int) -> list[EventRow] | None:
        """The oldest sound events between two numbers, or None while the file cannot be read."""
        recent = self._in_memory(after, through, count)
        if (recent and recent[0].number == after + 1) or after >= self._saved:
            return recent

        def select(db: Database) -> list[EventRow]:
            last = recent[0].number - 1 if recent else through
            rows = db.select(EventRow, "number > ? AND number <= ? ORDER BY number", after, last)
            return list(islice((row for row in rows if not row.is_damaged), count))

        with suppress(LogUnavailable):
            return self.reader.read(select) or recent
        return None

    def _crossings(self, camera: str, line: str, after: int) -> Iterator[EventRow]:
        """Yields a line's events past a number. It reads in batches, since they may be the whole history."""

        def select(db: Database) -> list[EventRow]:
            where = "number > ? AND number <= ? AND camera = ? AND line = ? ORDER BY number"
            return list(islice(db.select(EventRow, where, after, self._saved, camera, line), READ_BATCH))

        while rows := self.reader.read(select):
            yield from rows
            after = rows[-1].number
        unsaved = self._in_memory(max(after, self._saved), self._state.number, len(self._memory))
        yield from (row for row in unsaved if (row.camera, row.line) == (camera, line))

    def _new_reader(self) -> Reader:
        return Reader(
            self._folder,
            self._suspect,
            lambda: dated(self._watched.unwritten(), self.clock.epochs()),
            lambda db: self._unwritten_peaks(db, self.tallies),
        )

    def _suspect(self) -> None:
        self._is_suspect = True
        self.on_change()

    def _note_damage(self, words: str) -> None:
        message = f"the event log was damaged: {words}; if this happens again, replace the disk"
        found = {"time": self.clock.now, "boot": self.clock.epoch.boot, "uptime": self.clock.epoch.last_s}
        self.remember("damage", found | {"message": message})

    def _history_problem(self) -> str | None:
        if damage := self.recall("damage"):
            epoch = self.clock.epoch
            age_s = (
                epoch.last_s - damage["uptime"]
                if damage["boot"] == epoch.boot
                else self.clock.now - damage["time"]
            )
            if abs(age_s) < DAMAGE_SHOWN_S:
                return str(damage["message"])
        return self._retention.problem

    def _note_change(self) -> None:
        """Calls for a checkpoint, since the state has changed in a way that no row tells."""
        with self._lock:
            self._changes += 1
        self.on_change()
