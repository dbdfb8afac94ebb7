"""New broker settings are on trial until they connect, so that no edit can strand the device."""

import time

from edged.config.schema import Config
from edged.outputs.mqtt.publisher import needs_new_connection

TRIAL_S = 60.0


class BrokerProbation:
    """Goes back to the broker settings that worked, when new ones do not connect in time."""

    def __init__(self, wanted: Config, proven: Config | None) -> None:
        """`proven` is a config whose broker has been reached."""
        self._wanted, self._proven = wanted, proven
        self._since = time.monotonic()
        self.failure: str | None = None  # Why the old settings are in use again.

    @property
    def undecided(self) -> bool:
        """Whether new settings have yet to connect."""
        return self._proven is not None and needs_new_connection(self._proven, self._wanted)

    @property
    def passed(self) -> bool:
        """Whether the wanted settings have connected."""
        return self._proven is not None and not self.undecided

    @property
    def config(self) -> Config:
        """The config to connect with now."""
        if self.failure is None or self._proven is None:
            return self._wanted
        return self._wanted.model_copy(update={"mqtt": self._proven.mqtt, "device": self._proven.device})

    def want(self, config: Config) -> None:
        """Takes a new config, and starts its probation if it needs a new connection."""
        if needs_new_connection(self._wanted, config) or self.failure:
            self._since, self.failure = time.monotonic(), None
        self._wanted = config

    def observe(self, connected: bool, problem: str | None) -> bool:
        """Takes the link's state, and says if `config` has changed. Two silent brokers alternate."""
        now = time.monotonic()
        if connected:
            self._since = now
            if self.failure is None:
                self._proven = self._wanted
        elif self.undecided and now - self._since >= TRIAL_S:
            self._since = now
            words = (
                f"no connection in {TRIAL_S:g} s, so the old settings are in use: {problem or 'no answer'}"
            )
            self.failure = None if self.failure else words
            return True
        return False
