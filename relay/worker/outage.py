"""Logging an outage once, however many calls fail in it."""

from relay.worker.logs import logger


class Outage:
    def __init__(self, who: str) -> None:
        self._who = who
        self.ongoing = False

    def failed(self, error: Exception) -> None:
        if not self.ongoing:
            logger.error("The %s keeps trying. %s", self._who, error)
        self.ongoing = True

    def succeeded(self) -> None:
        if self.ongoing:
            logger.info("The %s has reached Redis again.", self._who)
        self.ongoing = False
