"""`edged run`."""

import logging
import os
from pathlib import Path

import click

from edged.cli.logs import setup_logging
from edged.cli.options import INVALID_CONFIG, config_option
from edged.core.errors import ConfigError, EdgedError

log = logging.getLogger(__name__)


@click.command("run")
@config_option
def command(config_path: Path) -> None:
    """Run the daemon. SIGHUP reloads the configuration, and SIGTERM stops."""
    from edged.daemon.daemon import Daemon
    from edged.inference.workers import Workers

    setup_logging()
    status = 0
    try:
        with Workers() as workers:
            Daemon(config_path, workers).run()
    except EdgedError as error:
        click.echo(error, err=True)
        status = INVALID_CONFIG if isinstance(error, ConfigError) else 1
    except Exception:
        log.exception("edged has failed")
        status = 1
    # A reader may still be waiting inside FFmpeg, which would crash as the interpreter is torn down.
    os._exit(status)
