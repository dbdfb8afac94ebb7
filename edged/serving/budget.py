"""The memory of all predict requests in flight, over HTTP and MQTT together."""

import threading
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from edged.core.errors import Overloaded, TooLarge

MIB = 2**20
MAX_HELD_BYTES = 48 * MIB  # Bodies, their arrays and answers, from arrival until the answer is sent.
KEPT_FOR_SMALL_BYTES = 8 * MIB  # Of those, so that large slow uploads cannot shut everyone out.
SMALL_BYTES = MIB
KEPT_FOR_ARRAYS_BYTES = 16 * MIB  # Large JSON bodies leave this free, or none of them could be answered.
KEPT_FOR_ANSWERS_BYTES = 4 * MIB  # Small bodies leave this free, for the same reason.
MAX_WORK_BYTES = 128 * MIB  # What parsing and decoding take for a moment.


class Budget:
    """Counts the memory that requests hold, and the memory that they need for a moment to work.

    A request is refused when the first is full, and waits its turn for the second.
    """

    def __init__(self) -> None:
        self.held = self.working = 0
        self.changed = threading.Condition()
        self._waiting: deque[object] = deque()

    @contextmanager
    def work(self, size: int, what: str, advice: str) -> Iterator[None]:
        """Waits until this much working memory is free, and keeps it for the block.

        It is first come, first served, so small requests cannot keep a large one waiting for ever.
        """
        if size > MAX_WORK_BYTES:
            raise TooLarge(
                f"{what} would take {size // MIB} MiB of memory, "
                f"past the limit of {MAX_WORK_BYTES // MIB} MiB; {advice}"
            )
        with self.changed:
            self._waiting.append(place := object())
            self.changed.wait_for(lambda: self._waiting[0] is place and self.working + size <= MAX_WORK_BYTES)
            self._waiting.popleft()
            self.working += size
            self.changed.notify_all()
        try:
            yield
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # They hold what was parsed or decoded so far.
            raise
        finally:
            with self.changed:
                self.working -= size
                self.changed.notify_all()


class Ticket:
    """One request's share of the budget, returned when both its caller and its work are done with it."""

    def __init__(self, budget: Budget, is_json: bool) -> None:
        self.budget, self._is_json = budget, is_json
        self._size = 0
        self._wanted, self._at_work = True, False

    def hold(self, more: int) -> None:
        """Takes more of the budget. It raises Overloaded if that is full, or if the caller has left."""
        with self.budget.changed:
            if not self._wanted:
                raise Overloaded("the request was given up; send it again")
            limit = MAX_HELD_BYTES - self._headroom(self._size + more)
            if self._size + more > limit:
                raise TooLarge(f"the request and its answer are past {limit // MIB} MiB; send less at a time")
            if self.budget.held + more > limit:
                raise Overloaded("other requests fill the memory that is kept for them; try again later")
            self.budget.held += more
            self._size += more

    def set_at_work(self, at_work: bool) -> None:
        """Notes that the request has been queued for a thread, or that its work has ended."""
        self._at_work = at_work
        self._release_if_done()

    def close(self) -> None:
        """Notes that the caller has its answer, or has left."""
        self._wanted = False
        self._release_if_done()

    def _headroom(self, size: int) -> int:
        """What a request of this size must leave for the others."""
        if size <= SMALL_BYTES:
            return 0 if self._at_work else KEPT_FOR_ANSWERS_BYTES
        return KEPT_FOR_SMALL_BYTES + (KEPT_FOR_ARRAYS_BYTES if self._is_json and not self._at_work else 0)

    def _release_if_done(self) -> None:
        with self.budget.changed:
            if not self._wanted and not self._at_work:
                self.budget.held -= self._size
                self._size = 0
