"""`edged check` names each alert that could never fire."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.alerts import When
from edged.config.loader import parse_config
from edged.core.errors import ConfigError
from edged.daemon.reload.loaded_config import check_cameras
from scripts.conveyor.scene import MODEL
from tests.config.files import SMALLEST, load
from tests.support.commands import run
from tests.support.needs import ROOT
from tests.support.receiver import SECRET

AREA = "[[0, 0], [1, 0], [1, 1], [0, 1]]"
CONFIG = f"""\
mqtt: false
models:
  parts: {{path: {MODEL}}}
  states: {{path: {ROOT}/tests/data/converted/plain.tflite, normalize: {{mean: 0, std: 1}}, labels: LABELS}}
cameras:
  belt:
    source: 0
    objects: [nut, bolt]
    hours: "08:00-18:00"
    zones: {{bin: {{points: {AREA}, objects: nut}}, lid: {{points: {AREA}, classify: states}}}}
    lines: {{middle: {{points: [[0.5, 0], [0.5, 1]]}}}}
  road:
    source: 1
    classify: {{nut: states}}
    zones: {{lane: {{points: {AREA}, size_m: [9, 3], linger_s: 5}}}}
alerts:
""".replace("LABELS", "[open, shut, ajar]")
FIRST_LINE = CONFIG.count("\n") + 1

NEVER = {
    "when: {camera: blet}": "when.camera: .*did you mean belt",
    "when: {camera: [belt, nowhere]}": "when.camera: .*camera nowhere; there are belt, road",
    "when: {camera: belt, zone: lane}": "when.zone: .*zone lane; there are",
    "when: {line: midle}": "when.line: .*did you mean middle",
    "when: {zone: bin, line: middle}": "when.line: ",
    "when: {camera: belt, label: washer}": "when.label: .*label washer; there are",
    "when: {zone: bin, label: bolt, over: 1}": "when.label: .*there are nut",
    "when: {zone: lid, label: opne, for_s: 5}": "when.label: .*did you mean open",
    "when: {zone: lid, label: open, over: 1}": "when.over: ",
    "when: {camera: belt, type: lingered}": "when.type: .*linger_s",
    "when: {camera: belt, type: classified}": "when.type: .*classify",
    "when: {camera: road, type: changed}": "when.type: .*classifier",
    "when: {camera: belt, kind: open}": "when.kind: .*classify",
    "when: {type: appeared, zone: bin}": "when.zone: ",
    "when: {line: middle, direction: up}": "when.direction: .*there are left, right",
    "when: {line: middle, way: in}": "when.way: .*a line with in",
    "when: {zone: bin, speed_kmh: {over: 30}}": "when.speed_kmh: .*size_m",
    "when: {type: entered, speed_kmh: {over: 30}}": "when.speed_kmh: .*only exited",
    "when: {type: entered, for_s: 5}": "when.type: .*belongs to an event",
    "when: {camera: belt, over: 3, under: 4}": "when.under: .*no count",
    "when: {under: 1}": "when.under: .*name the camera",
    "when: {score: {over: 80}}": "when.score: .*0.8",
    "when: {}": "when: .*say what",
    "when: {problem: mqtt}": "when.problem: .*no part mqtt",
    "when: {problem: cameras.blet}": "when.problem: .*did you mean cameras.belt",
    "when: {problem: any, camera: belt}": "when.camera: .*cameras.door",
    "when: {camera: belt}, hours: 20:00-06:00": "hours: .*closed throughout",
    f"when: {{camera: belt}}, send: ['json://127.0.0.1', 'jsno://{SECRET}']": r"send\[1\]: Apprise does not",
}
POSSIBLE = [
    "when: {camera: belt, label: NUT}, hours: 17:00-06:00",
    "when: {label: washer}",
    "when: {zone: [bin, lane], type: [entered, lingered]}",
    "when: {zone: lid, label: open}",
    "when: {zone: lid, label: open, for_s: 0}",
    "when: {zone: bin, label: nut, for_s: 9}",
    "when: {camera: belt, zone: bin, for_s: 9}",
    "when: {camera: belt, over: 0, under: 2}",
    "when: {kind: shut}",
    "when: {speed_kmh: {over: 30}, already_there: [yes, no]}",
    "when: {problem: [cameras, models.parts, outbox, marks], for_s: 5}",
]


def check(folder, rules):
    text = CONFIG + "".join(f"  a{index}: {{{rule}}}\n" for index, rule in enumerate(rules))
    (folder / "edged.yaml").write_text(text)
    return run("check", "-c", folder / "edged.yaml")


@pytest.mark.parametrize("rules", [list(NEVER)[:14], list(NEVER)[14:]], ids=["first", "rest"])
def test_each_rule_that_could_never_fire_is_named_with_its_line(tmp_path, rules):
    result = check(tmp_path, rules)
    assert (result.exit_code, SECRET in result.output) == (78, False)
    for index, (rule, line) in enumerate(zip(rules, result.stderr.splitlines(), strict=True)):
        assert re.search(rf"yaml:{FIRST_LINE + index}: alerts\.a{index}\.{NEVER[rule]}", line)


def test_rules_that_can_fire_pass(tmp_path):
    result = check(tmp_path, POSSIBLE)
    assert result.exit_code == 0, result.output


def test_the_page_cannot_save_shapes_that_leave_an_alert_with_nothing_to_watch(tmp_path, load):
    def save(zone):
        camera = f"{{source: 0, zones: {{{zone}}}}}"
        text = f"models: {{m: {{path: {MODEL}}}}}\ncameras: {{road: {camera}}}\n"
        text += "alerts: {fast: {when: {zone: lane, speed_kmh: {over: 30}}}}"
        check_cameras(parse_config(text.encode(), tmp_path / "edged.yaml"), models)

    models = {"m": load(MODEL)}
    save(f"lane: {{points: {AREA}, size_m: [9, 3]}}")
    for zone in ("", f"renamed: {{points: {AREA}, size_m: [9, 3]}}", f"lane: {{points: {AREA}}}"):
        with pytest.raises(ConfigError, match=r"alerts\.fast\..*could never fire"):
            save(zone)


VALUES = st.recursive(
    st.sampled_from(["1", "-1", "0", "nan", "door", "any", "true", "", f"json://{SECRET}"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["over", "under"]), inner),
)


@given(
    st.dictionaries(st.sampled_from(list(When.model_fields)), st.sampled_from(["1", "door", [], {}])), VALUES
)
def test_any_alert_is_read_or_refused_without_its_address(when, value):
    for alert in ({"when": when, "send": value}, {"when": {"score": value}}):
        try:
            assert SECRET not in repr(load(f"{SMALLEST}alerts: {{a: {alert}}}"))
        except ConfigError as error:
            assert "alerts.a" in str(error)
            assert SECRET not in str(error)
