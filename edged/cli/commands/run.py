"""`edged run`: starts the daemon."""

import gc
import logging
import os
import signal
from pathlib import Path

import click

from edged.cli.logs import BackgroundHandler, setup_logging
from edged.cli.options import INVALID_CONFIG, config_option
from edged.core.errors import ConfigError, EdgedError
from edged.core.memory import keep_heap_flat

log = logging.getLogger(__name__)


@click.command("run")
@config_option
def command(config_path: Path) -> None:
    """Run the daemon. SIGHUP reloads the configuration, and SIGTERM stops."""
    # Until the daemon takes them over, there is nothing to reload and nothing to tidy up.
    signal.signal(signal.SIGHUP, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    os.umask(0o077)  # As the service has it.
    keep_heap_flat()
    setup_logging(handler=(stderr := BackgroundHandler()))
    logging.captureWarnings(True)
    status = 0
    try:
        _run(config_path)
    except EdgedError as error:
        stderr.write(str(error))
        status = INVALID_CONFIG if isinstance(error, ConfigError) else 1
    except Exception:
        log.exception("edged has failed")
        status = 1
    stderr.flush()
    # A reader may still be waiting inside FFmpeg, which would crash as the interpreter is torn down.
    os._exit(status)


def _run(config_path: Path) -> None:
    """Imports in stages, so that the worker starts and loads its model meanwhile."""
    gc.disable()  # Importing makes little garbage, and what it makes need never be scanned.
    from edged.runtime.process import start_spare

    spare = start_spare()
    from edged.daemon.reload.reloader import Reloader
    from edged.runtime.workers import Workers

    with Workers(spare) as workers:
        reloader = Reloader(config_path, workers)
        from edged.daemon.daemon import Daemon

        gc.freeze()
        gc.enable()
        Daemon(reloader).run()
