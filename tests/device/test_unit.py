import re
import shutil
import subprocess

import pytest

from tests.support import needs

UNIT = needs.ROOT / "systemd/edged.service"
HELPER = UNIT.with_name("edged-save@.service")


def analyze(*arguments):
    command = [needs.program("systemd-analyze", "systemd"), *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize(("unit", "tenths"), [(UNIT, 25), (HELPER, 15)])
def test_exposure_is_low(unit, tenths):
    result = analyze("security", "--offline=true", f"--threshold={tenths}", unit)
    assert result.returncode == 0, result.stdout


def test_systemd_knows_every_key(tmp_path):
    for unit in UNIT.parent.glob("edged*"):  # `verify` also wants the commands to exist.
        text = re.sub(r"(?m)^(Exec\w+=)\S+", rf"\1{shutil.which('true')}", unit.read_text())
        (tmp_path / unit.name).write_text(text)
    result = analyze("verify", "--recursive-errors=no", *tmp_path.iterdir())
    assert (result.returncode, result.stdout) == (0, "")


def test_no_setting_hides_cameras_or_the_coral():
    keys = {line.partition("=")[0] for line in UNIT.read_text().splitlines()}
    assert "ExecStart" in keys
    assert not keys & {"PrivateDevices", "DeviceAllow", "DevicePolicy", "ProtectClock"}
