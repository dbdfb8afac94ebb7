"""`edged pause`: has the running daemon stop watching a camera."""

from edged.cli.camera_commands import camera_command

command = camera_command(
    "pause", "paused", "Stop watching CAMERA until it is resumed. A pause outlasts a restart."
)
