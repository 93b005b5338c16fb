"""The app behind the stored namespaces. Their jobs refer to these names, so keep them."""

import enum
from dataclasses import dataclass

from relay import Relay, SkipRetry, current_job

# Nothing in a stored namespace may lapse before a later release opens it.
AGES = "36000d"

relay = Relay(
    "stored",
    retention=AGES,
    archive_retention=AGES,
    cancelled_retention=AGES,
    encryption_keys="a key that only the stored namespaces use",
)


class Colour(enum.Enum):
    RED = 1


@dataclass
class Parcel:
    colour: Colour


@relay.task(name="echo")
def echo(value=None):
    return value


@relay.task(name="typed")
def typed(parcel: Parcel) -> Parcel:
    return parcel


@relay.task(name="headers")
def headers():
    return current_job.headers


@relay.task(name="total")
def total(numbers, more=0):
    return sum(numbers) + more


@relay.task(name="resumes", retry_backoff=1)
def resumes():
    seen = []
    for number in current_job.iterate(range(4)):
        if number == 2 and not current_job.retries:
            raise OSError("the first run fails here")
        seen.append(number)
    return seen


@relay.task(name="doomed")
def doomed(value):
    raise SkipRetry(value)
