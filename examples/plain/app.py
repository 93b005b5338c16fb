"""relay without a framework. In this folder:

relay --app app:relay worker
python producer.py
"""

import asyncio
from collections import Counter

from plugin import Timing

from relay import Relay, current_job

relay = Relay("words")  # Uses RELAY_URL, or else the embedded server.
relay.plugins.register(Timing())


@relay.task
def count_words(text: str) -> dict[str, int]:
    return dict(Counter(text.lower().split()))


@relay.task(queue="mail", max_retries=3, retry_backoff=0.1)
async def send_report(address: str, word: str) -> str:
    await asyncio.sleep(0.01)
    # Plays a mail server that refuses the first try. Any exception means a retry.
    if current_job.retries == 0:
        raise ConnectionError("the mail server is busy")
    return f"Told {address} about {word!r}, on try {current_job.retries + 1}."
