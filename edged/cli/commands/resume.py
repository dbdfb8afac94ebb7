"""`edged resume`: has the running daemon watch a paused camera again."""

from edged.cli.camera_commands import camera_command

command = camera_command("resume", "resumed", "Watch CAMERA again after a pause.")
