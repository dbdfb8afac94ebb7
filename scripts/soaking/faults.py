"""Each fault is a generator: it does its harm, yields while that lasts, and ends it."""

import copy
import random
import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import psutil
import yaml

from scripts.soaking.camera import SIZES
from scripts.soaking.device import ZONE
from scripts.soaking.ledger import Silence
from scripts.soaking.log_files import DATABASE, STATE, WAL, Harm
from scripts.soaking.saved import DEATH, FULL_DISK, READ_ONLY_DISK, SLOW_DISK
from scripts.soaking.world import World
from tests.support.waiting import wait_for

Fault = Iterator[None]
DAY_S = 86_400
MOST_EVENTS_AT_RISK = 64  # In one page of the disk, and the last two writes if it ends the write-ahead log.


def freeze_worker(world: World, _: random.Random) -> Fault:
    workers = world.device.workers()
    _signal(workers, signal.SIGSTOP)
    yield
    _signal(workers, signal.SIGCONT)


def kill_worker(world: World, _: random.Random) -> Fault:
    _signal(world.device.workers(), signal.SIGKILL)
    yield


def freeze_camera(world: World, _: random.Random) -> Fault:
    return _between(world.rtsp.freeze, world.rtsp.thaw)


def kill_camera(world: World, _: random.Random) -> Fault:
    return _between(world.rtsp.kill, world.rtsp.start)


def restart_camera(world: World, _: random.Random) -> Fault:
    return _between(world.rtsp.stop, world.rtsp.start)


def cut_camera_link(world: World, _: random.Random) -> Fault:
    return _between(world.camera_link.cut, world.camera_link.mend)


def silence_camera_link(world: World, _: random.Random) -> Fault:
    return _between(world.camera_link.silence, world.camera_link.mend)


def corrupt_packets(world: World, chance: random.Random) -> Fault:
    world.damage.share = chance.choice([0.02, 0.2, 0.9])
    yield
    world.damage.share = 0.0


def change_size(world: World, chance: random.Random) -> Fault:
    """It changes back, since memory depends on the size, and is compared over the run."""
    usual, *others = SIZES
    world.camera.size = chance.choice(others)
    yield
    world.camera.size = usual


def jump_timestamps(world: World, chance: random.Random) -> Fault:
    world.damage.jump_s += chance.choice([-1, 1]) * chance.choice([1, 5, 600, 20_000])
    yield


def freeze_broker(world: World, _: random.Random) -> Fault:
    return _between(world.broker.freeze, world.broker.thaw)


def kill_broker(world: World, _: random.Random) -> Fault:
    return _between(world.broker.kill, world.broker.start)


def restart_broker(world: World, _: random.Random) -> Fault:
    return _between(world.broker.stop, world.broker.start)


def cut_broker_link(world: World, _: random.Random) -> Fault:
    return _between(world.broker_link.cut, world.broker_link.mend)


def silence_broker_link(world: World, _: random.Random) -> Fault:
    return _between(world.broker_link.silence, world.broker_link.mend)


def slow_broker_link(world: World, _: random.Random) -> Fault:
    return _between(world.broker_link.slow_down, world.broker_link.mend)


def refuse_events(world: World, _: random.Random) -> Fault:
    world.broker.deny("edged/+/camera/+/event")
    yield
    world.broker.deny(None)


def refuse_alerts(world: World, chance: random.Random) -> Fault:
    return _answer_alerts(world, chance.choice([429, 500, 503]))


def hang_at_alerts(world: World, _: random.Random) -> Fault:
    return _answer_alerts(world, None)


def step_clock(world: World, chance: random.Random) -> Fault:
    step_s = chance.choice([-1, 1]) * chance.choice([30, 3600, DAY_S, 400 * DAY_S])
    world.device.clock.step(step_s)
    yield


def fill_disk(world: World, _: random.Random) -> Fault:
    return _between(world.disk.fill, world.disk.free)


def slow_disk(world: World, _: random.Random) -> Fault:
    return _between(world.device.slow_disk_flag.touch, world.device.slow_disk_flag.unlink)


def protect_disk(world: World, _: random.Random) -> Fault:
    return _between(world.disk.protect, world.disk.unprotect)


def damage_database(world: World, chance: random.Random) -> Fault:
    return _damage_running(world, DATABASE, chance)


def damage_wal(world: World, chance: random.Random) -> Fault:
    return _damage_running(world, WAL, chance)


def damage_state(world: World, chance: random.Random) -> Fault:
    return _damage_running(world, STATE, chance)


def turn_mqtt_off(world: World, _: random.Random) -> Fault:
    device, calls = world.device, []
    for config in (device.config | {"mqtt": False}, device.config):
        calls.append(device.count_hook_calls())
        device.apply(config)
        calls.append(device.count_hook_calls())
        if not config["mqtt"]:
            yield
    world.ledger.silences.append(Silence(*calls))


def good_edit(world: World, chance: random.Random) -> Fault:
    """One changes the scene, one the model, one the camera's connection and one the broker's."""
    config = world.device.config
    section, key, values = chance.choice(
        [
            (config["cameras"]["belt"], "zones", (ZONE, {})),
            (config["models"]["parts"], "delegate", ("auto", "cpu")),
            (config["cameras"]["belt"], "username", (None, "viewer")),
            (config["mqtt"], "keepalive_s", (15, 20)),
        ]
    )
    section[key] = values[section.get(key, values[0]) == values[0]]
    world.device.edit(yaml.safe_dump(config))
    yield


def bad_edit(world: World, chance: random.Random) -> Fault:
    good = yaml.safe_dump(world.device.config)
    no_model = copy.deepcopy(world.device.config)
    no_model["models"]["parts"]["path"] = str(world.device.log_path)
    mistakes = ["", good + "cameras: [", good.replace("anchor:", "ancor:"), yaml.safe_dump(no_model)]
    world.device.edit(chance.choice(mistakes))
    yield
    world.device.edit(good)


def kill_edged(world: World, _: random.Random) -> Fault:
    world.device.kill()
    world.record_death()
    yield
    world.device.start()


def restart_edged(world: World, _: random.Random) -> Fault:
    status = world.device.stop()
    assert status == 0, f"edged answered SIGTERM with status {status}"
    world.record_death()
    yield
    world.device.start()


def start_on_full_disk(world: World, chance: random.Random) -> Fault:
    """A running edged reuses its SQLite log, and may never notice a full disk. A new one must."""
    return _start_between(world, chance, world.disk.fill, world.disk.free)


def start_on_protected_disk(world: World, chance: random.Random) -> Fault:
    return _start_between(world, chance, world.disk.protect, world.disk.unprotect)


def kill_and_damage_database(world: World, chance: random.Random) -> Fault:
    return _damage_dead(world, DATABASE, chance)


def kill_and_damage_wal(world: World, chance: random.Random) -> Fault:
    return _damage_dead(world, WAL, chance)


def kill_and_damage_state(world: World, chance: random.Random) -> Fault:
    return _damage_dead(world, STATE, chance)


def _answer_alerts(world: World, answer: int | None) -> Fault:
    service = world.service
    service.answer, tries = answer, service.tries
    wait_for(lambda: service.tries > tries, "an alert to meet the fault")
    yield
    service.answer = 200


def _start_between(world: World, chance: random.Random, begin, end) -> Fault:
    for _ in restart_edged(world, chance):
        begin()
    arrived = len(world.ledger.arrivals)
    wait_for(
        lambda: len(world.ledger.arrivals) > arrived, "an event to be sent while the disk takes no writes"
    )
    yield
    end()


def _damage_dead(world: World, name: str, chance: random.Random) -> Fault:
    """If plain SQLite reads the events or counts differently afterwards, the next start must tell."""
    files = world.device.files
    for _ in kill_edged(world, chance):
        content, report, alerts = files.content(), files.last_report(), files.alerts()
        harm, content_after = files.damage(name, chance), files.content()
        if harm.is_torn and content_after is not None:
            on_disk = {event["id"] for event in world.ledger.deaths[world.device.life].events}
            on_disk |= alerts.keys() - files.alerts().keys()
            harm = replace(harm, ids=harm.ids | on_disk - {event["id"] for event in files.events()})
        _note(world, harm)
        yield
    if content_after != content and not harm.is_torn:
        world.reports_due.append(report)


def _damage_running(world: World, name: str, chance: random.Random) -> Fault:
    """Then the owner looks at the history. If that has lost an event, edged must tell."""
    device = world.device
    before, report = {event["id"]: event for event in device.list_events()}, device.files.last_report()
    device.freeze()
    wait_for(lambda: psutil.Process(device.process.pid).status() == psutil.STATUS_STOPPED, "edged to freeze")
    _note(world, harm := device.files.damage(name, chance))
    device.thaw()
    sound = {event["id"] for event in device.list_events() if not event.get("damaged")}
    if (harm.ids & before.keys()) - sound:
        world.reports_due.append(report)
    yield


def _note(world: World, harm: Harm) -> None:
    assert len(harm.ids) <= MOST_EVENTS_AT_RISK, f"one damage put {len(harm.ids)} events at risk"
    world.ledger.harms.append(harm)
    world.observer.expects_damage = True


def _signal(workers: list[psutil.Process], number: int) -> None:
    for worker in workers:
        with suppress(psutil.NoSuchProcess):  # It has been replaced.
            worker.send_signal(number)


def _between(begin, end) -> Fault:
    begin()
    yield
    end()


# Faults that overlap are of different parts, and begin in this order.
BY_PART = (
    (refuse_alerts, hang_at_alerts),
    (freeze_worker, kill_worker),
    (freeze_camera, kill_camera, restart_camera, cut_camera_link, silence_camera_link),
    (corrupt_packets, change_size, jump_timestamps),
    (freeze_broker, kill_broker, restart_broker, refuse_events),
    (cut_broker_link, silence_broker_link, slow_broker_link),
    (step_clock,),
    (fill_disk, slow_disk, protect_disk, damage_database, damage_wal, damage_state),
    (good_edit, bad_edit, turn_mqtt_off),
)
DEATHS = (
    (kill_edged,),
    (restart_edged,),
    (silence_broker_link, kill_edged),
    (kill_broker, kill_edged),
    (refuse_events, kill_edged),
    (refuse_alerts, kill_edged),
    (hang_at_alerts, kill_edged),
    (fill_disk, kill_edged),
    (slow_disk, kill_edged),
    (start_on_full_disk,),
    (start_on_full_disk, kill_edged),
    (bad_edit, kill_edged),
    (turn_mqtt_off, kill_edged),
    (protect_disk, kill_edged),
    (start_on_protected_disk,),
    (kill_and_damage_database,),
    (kill_and_damage_wal,),
    (kill_and_damage_state,),
    (kill_broker, kill_and_damage_database),
    (kill_broker, kill_and_damage_wal),
)
# Such damage may lie unnoticed until the next start, and plain SQLite could not say what a kill has left.
ONLY_IN_LAST_LIFE = (damage_database, damage_wal)
# The faults that may cost a picture or clip which is being made.
COSTLY = {
    fill_disk: FULL_DISK,
    start_on_full_disk: FULL_DISK,
    protect_disk: READ_ONLY_DISK,
    start_on_protected_disk: READ_ONLY_DISK,
    slow_disk: SLOW_DISK,
    kill_edged: DEATH,
    restart_edged: DEATH,
    kill_and_damage_database: DEATH,
    kill_and_damage_wal: DEATH,
    kill_and_damage_state: DEATH,
}
OVER_AT_ONCE = (
    kill_worker,
    jump_timestamps,
    step_clock,
    good_edit,
    damage_database,
    damage_wal,
    damage_state,
)
