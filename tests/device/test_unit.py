import shutil
import subprocess

from tests.support import needs

UNIT = needs.ROOT / "systemd/edged.service"


def analyze(*arguments):
    command = [needs.program("systemd-analyze", "systemd"), *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_exposure_is_two_and_a_half_at_most():
    result = analyze("security", "--offline=true", "--threshold=25", UNIT)
    assert result.returncode == 0, result.stdout


def test_systemd_knows_every_key(tmp_path):
    copy = tmp_path / UNIT.name  # `verify` also wants the command to exist.
    copy.write_text(UNIT.read_text().replace("/usr/local/bin/edged", shutil.which("true")))
    result = analyze("verify", "--recursive-errors=no", copy)
    assert (result.returncode, result.stdout) == (0, "")


def test_no_setting_hides_cameras_or_the_coral():
    keys = {line.partition("=")[0] for line in UNIT.read_text().splitlines()}
    assert "ExecStart" in keys
    assert not keys & {"PrivateDevices", "DeviceAllow", "DevicePolicy", "ProtectClock"}
