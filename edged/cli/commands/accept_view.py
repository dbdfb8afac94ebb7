"""`edged accept-view`: has the running daemon take a camera's present view as the right one."""

from edged.cli.camera_commands import camera_command

command = camera_command(
    "accept-view",
    "accepted the view of",
    "Take what CAMERA sees now as its right view. Use it after moving the camera on purpose.",
)
