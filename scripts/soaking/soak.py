"""One run: the faults, a lap without any, and the checks."""

import math
import random
import re
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from scripts.soaking.alerts import alert_faults
from scripts.soaking.device import LINE
from scripts.soaking.faults import COSTLY
from scripts.soaking.flatness import Sample, trends
from scripts.soaking.ledger import crossings, present, state_faults
from scripts.soaking.observer import is_damage_report
from scripts.soaking.plan import Episode
from scripts.soaking.saved import FULL_DISK, Mishap, is_finished, names_in
from scripts.soaking.world import World
from tests.support.waiting import wait_for

GIVE_UP_S = 90
KEEPING_UP_S = 10  # How long a slow camera must keep up before it is watching again.
LAPS_WHEN_BUSY = 5
QUIET_LOG_BYTES = 500


class Soak:
    def __init__(self, world: World, recovery_limit_s: float) -> None:
        self.failures: list[str] = []
        self._world, self._recovery_limit_s = world, recovery_limit_s
        self._recoveries: list[tuple[float, Episode]] = []
        self._samples: dict[int, list[Sample]] = defaultdict(list)  # By life.
        self._made_by_last_fill = 0
        self._reports = 0
        self._lap = "not played"
        self._history = self._saved = self._damage = "not checked"

    def await_work(self) -> float:
        """The seconds from now until the device is seen at work with nothing amiss."""
        device, observer = self._world.device, self._world.observer
        started, since = time.monotonic(), time.time() + device.clock.ahead_s
        observer.forget_progress()

        def amiss() -> str | None:
            assert device.process.poll() is None, f"edged ended with status {device.process.returncode}"
            span = since, time.time() + device.clock.ahead_s
            if fault := observer.amiss(span, device.config_sha256, self._world.camera.is_still):
                return fault
            if device.lacks_a_worker():  # On a still belt, all looks well until edged notices.
                observer.forget_progress()
                return "a model has no worker"
            return None

        wait_for(lambda: not amiss(), lambda: f"a recovery: {amiss()}", GIVE_UP_S)
        return time.monotonic() - started

    def suffer(self, episode: Episode) -> str:
        """Tells how it went. A second fault begins halfway through the first."""
        chance, began = random.Random(episode.seed), time.monotonic()
        self._world.saved.look(began)
        with ExitStack() as faults:
            for fault in episode.faults:
                faults.enter_context(contextmanager(fault)(self._world, chance))
                time.sleep(episode.seconds / len(episode.faults))
        recovery_s = self.await_work()
        limit_s = self._recovery_limit_s + (KEEPING_UP_S if self._world.observer.was_too_slow else 0)
        self._recoveries.append((recovery_s, episode))
        self._note_mishaps(episode, began)
        self._await_reports()
        if recovery_s > limit_s:
            self.failures.append(f"the recovery from {episode} took {recovery_s:.1f} s")
        sample = wait_for(self._world.device.sample, "edged's processes to be read")
        self._samples[self._world.device.life].append(sample)
        return f"recovered in {recovery_s:.1f} s; {sample}"

    def count_a_lap(self) -> None:
        """With no fault, from an empty belt to an empty belt, as a subscriber hears it."""
        camera, observer, log = self._world.camera, self._world.observer, self._world.device.log_path
        camera.rest()
        self._await_empty_belt()
        wait_for(self._health_is_ok, lambda: f"health to be ok: {observer.latest('health')}", 2 * GIVE_UP_S)
        true = Counter((part.label, "right") for part in camera.scene.parts)
        # With no limit on time the machine may be busy, and a daemon that is starved rightly drops frames.
        for _ in range(LAPS_WHEN_BUSY if math.isinf(self._recovery_limit_s) else 1):
            heard, logged = len(observer.events), log.stat().st_size
            self._world.saved.look(time.monotonic())
            camera.play_one_lap()
            self._await_empty_belt()
            events = list(observer.events.values())[heard:]
            counted, grown = crossings(events), log.stat().st_size - logged
            if counted == true and grown <= QUIET_LOG_BYTES:
                break
        self._lap = f"{counted.total()} crossings counted, of {true.total()}"
        if counted != true:
            self.failures.append(f"without faults, edged counted {dict(counted)} of {dict(true)}")
        if grown > QUIET_LOG_BYTES:
            self.failures.append(f"without faults, the log grew by {grown} bytes in one lap")
        self._check_visits([event for event in events if event["type"] == "left"])

    def audit(self) -> None:
        """Stops edged, and checks all that it has said."""
        world = self._world
        state = world.broker.subscribe("edged/soak/camera/belt/state").wait("state")
        listed = {each["id"]: each.get("picture") for each in world.device.list_events() if "alert" in each}
        with suppress(AssertionError):  # Those that are still missing are named below.
            wait_for(lambda: not self._alert_faults(listed))
        self._stop()
        if world.ledger.harms:
            self._have_damage_mended()
        world.record_death()
        world.ledger.hook_calls = world.device.hook_calls()
        self._audit_events(state)
        self._audit_saved_files()
        self.failures += (
            self._alert_faults(world.ledger.alerts) if world.ledger.alerts else ["no alert fired"]
        )
        self.failures += [f"not flat: {trend}" for trend in trends(self._longest_life()) if trend.grew]
        if traceback := re.search(r".*\n?Traceback.*(\n .*)*\n?.*", world.device.log):
            self.failures.append(f"there is a traceback in the log:\n{traceback[0]}")

    def figures(self) -> Iterator[str]:
        ledger, life = self._world.ledger, self._longest_life()
        faults = Counter(fault for _, episode in self._recoveries for fault in episode.faults)
        yield f"faults: {faults.total()} of {len(faults)} kinds, in {len(self._recoveries)} episodes"
        if self._recoveries:
            median_s = statistics.median(seconds for seconds, _ in self._recoveries)
            longest_s, episode = max(self._recoveries, key=lambda recovery: recovery[0])
            yield f"recovery: median {median_s:.1f} s, longest {longest_s:.1f} s ({episode})"
        arrived, stored = len(ledger.first_arrivals()), ledger.stored()
        yield f"events: {len(stored)} reached the disk, of {len({event['track'] for event in stored})} tracks"
        yield f"the broker: {arrived} arrived, and {len(ledger.arrivals) - arrived} repeats"
        yield f"mqtt was off {len(ledger.silences)} times, for {len(ledger.unowed())} events"
        hooked = len({event["id"] for _, event in ledger.hook_calls})
        yield f"the hook: {hooked} events, and {len(ledger.hook_calls) - hooked} repeats"
        passed, tries = len(self._world.service.accepted), self._world.service.tries
        yield f"alerts: {len(ledger.alerts)} reached the disk; {passed} of {tries} tries passed"
        yield f"lives of edged: {self._world.device.life}"
        unwritable = sum(death.disk_was_unwritable for death in ledger.deaths.values())
        yield (
            f"kills on a full or read-only disk: {unwritable}; edged forgot {len(ledger.forgotten())} events "
            "that had gone out, and any that were unsent then cannot be counted"
        )
        yield f"damage: {self._damage}"
        yield f"history: {self._history}"
        yield f"pictures and clips: {self._saved}"
        ends = [event for event in stored if event["type"] == "left"]
        having = {key: sum(bool(event.get(key)) for event in ends) for key in ("picture", "clip", "kind")}
        yield f"of {len(ends)} visits, " + ", ".join(f"{n} have a {key}" for key, n in having.items())
        yield f"parts that health named: {', '.join(sorted(self._world.observer.troubled)) or 'none'}"
        yield f"the lap without faults: {self._lap}"
        yield f"the longest life: {len(life)} episodes"
        yield from (f"  {trend}" for trend in trends(life))
        yield f"log: {self._world.device.log_path.stat().st_size} bytes in all"

    def _note_mishaps(self, episode: Episode, began: float) -> None:
        for cause in {COSTLY[fault] for fault in episode.faults if fault in COSTLY}:
            self._world.saved.mishaps.append(Mishap(cause, began, time.monotonic()))
            if cause == FULL_DISK:
                self._made_by_last_fill = self._world.device.hook_calls()[-1][1]["seq"]

    def _await_reports(self) -> None:
        device, due = self._world.device, self._world.reports_due
        while due:
            wait_for(lambda: device.files.last_report() not in (None, due[0]), "edged to note the damage")
            wait_for(lambda: any(map(is_damage_report, device.health()["problems"])), "health to tell of it")
            self._reports += 1
            due.pop(0)

    def _check_visits(self, ends: list[dict]) -> None:
        """Without faults, each visit has its files, and the second model answers."""
        if bare := [event["track"] for event in ends if not (event.get("picture") and event.get("clip"))]:
            self.failures.append(f"without faults, the tracks {bare} got no picture or no clip")
        if not any(event.get("kind") for event in ends):
            self.failures.append("without faults, the second model gave no track a kind")
        files = [self._world.saved.folder / name for event in ends for name in names_in(event)]
        wait_for(lambda: all(map(is_finished, files)), "the last lap's pictures and clips to be finished")

    def _stop(self) -> None:
        if status := self._world.device.stop():
            self.failures.append(f"edged answered SIGTERM with status {status}")

    def _have_damage_mended(self) -> None:
        """Damage that nothing has read yet waits for the check of each day and each start."""
        device = self._world.device
        is_sound, report = device.files.is_sound(), device.files.last_report()
        device.start()
        self.await_work()
        if not is_sound:
            self._world.reports_due.append(report)
        self._await_reports()
        self._stop()

    def _audit_events(self, state: dict) -> None:
        ledger, history = self._world.ledger, self._world.device.read_history()
        stored, lost = (
            ledger.stored(),
            ledger.at_risk() - history.held.keys() - self._world.device.files.alerts().keys(),
        )
        dropped = history.dropped(stored, self._made_by_last_fill)
        self.failures += state_faults(state, LINE, stored, lost)
        self.failures += ledger.failures(lost)
        self.failures += history.faults(stored, dropped, lost, any(harm.has_counts for harm in ledger.harms))
        self._damage = (
            f"done {len(ledger.harms)} times, to pages with {len(ledger.at_risk())} events, of which "
            f"{len(lost - {event['id'] for event in dropped})} were lost; "
            f"{self._reports} reports were due, and came"
        )
        self._history = (
            f"{len(history.events)} events, and counts of {history.counts.total()} crossings; "
            f"it gave up its oldest {len(dropped)} events for a full disk"
        )

    def _alert_faults(self, stored: dict[str, str | None]) -> list[str]:
        """A disk that takes no writes cannot note what a service has accepted."""
        ledger = self._world.ledger
        repeats = 3 * sum(death.disk_was_unwritable for death in ledger.deaths.values())
        return list(alert_faults(stored, self._world.service.accepted, ledger.at_risk(), repeats))

    def _audit_saved_files(self) -> None:
        failures, fates = self._world.saved.audit(time.monotonic())
        self.failures += failures
        lines = (f"\n  {count} {fate}" for fate, count in fates.most_common())
        self._saved = f"{fates.total()} named by events{''.join(lines)}"

    def _health_is_ok(self) -> bool:
        health = self._world.observer.latest("health")
        return bool(health) and not self._world.observer.problems(health)

    def _longest_life(self) -> list[Sample]:
        return max(self._samples.values(), key=len, default=[])

    def _await_empty_belt(self) -> None:
        wait_for(lambda: self._world.camera.is_resting, "the camera to show the empty belt")
        # Twice, with a pause in which what was last seen can still be confirmed.
        for _ in range(2):
            wait_for(self._state_is_empty, "the state to say that the belt is empty")
            self.await_work()

    def _state_is_empty(self) -> bool:
        state = self._world.observer.latest("camera/belt/state")
        return bool(state) and not present(state)
