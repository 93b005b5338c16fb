"""The shop with more tasks than it needs, and a command that keeps them all busy."""

import asyncio
import itertools
import random
import time

from shop import create_app, tasks
from shop.extensions import relay

from relay import SkipRetry, current_job
from relay.limits import Concurrent

app = create_app()


@relay.task(name="search.index_product")
def index_product(product_id: int) -> None:
    time.sleep(random.expovariate(80))


@relay.task(name="images.resize", queue="media", max_concurrency=4)
def resize(path: str, width: int) -> str:
    time.sleep(random.uniform(0.1, 0.6))
    if random.random() < 0.003:
        raise SkipRetry(f"{path} is not an image")
    return path.replace(".", f"-{width}.")


@relay.task(name="mail.newsletter", queue="mail", rate_limit="5/s")
def newsletter(address: str) -> None:
    time.sleep(0.03)


@relay.task(
    name="webhooks.deliver",
    queue="webhooks",
    max_retries=3,
    retry_backoff=4,
    limits=[Concurrent("partner", 2, key=lambda partner, event, token: partner)],
)
async def deliver(partner: str, event: dict[str, object], token: str) -> int:
    await asyncio.sleep(random.uniform(0.05, 0.4))
    if partner == "initech":
        raise TimeoutError(f"{partner}.example did not answer within 10 s")
    return 200


@relay.cron(every=45, name="reports.sales")
def sales_report() -> None:
    for day in range(1, 31):
        time.sleep(1)
        current_job.set_progress(day, 30, f"day {day}")


@relay.cron("0 3 * * *", timezone="Europe/Berlin", name="carts.expire")
def expire_carts() -> None:
    time.sleep(1)


def one_second(second: int) -> None:
    order = random.randint(1, 200)
    index_product.delay_many((random.randrange(9000),) for _ in range(random.randint(20, 60)))
    partner = random.choice(["acme", "globex", "umbrella"] * 2 + ["initech"])
    event = {"type": "order.paid", "order": order, "total": "42.50"}
    deliver.delay(partner, event, "an-example-token")
    tasks.send_receipt.delay(2 if second % 15 == 0 else order)
    if second % 5 == 0:
        tasks.charge.delay(order)
        index_product.options(countdown=600).delay(order)
    if second % 20 == 0:
        tasks.export_orders.delay()
        with relay.batch(description=f"Thumbnails for album {second // 20 + 1}") as batch:
            for photo in range(120):
                batch.add(resize.s(f"albums/photo-{photo}.jpg", 320))
    if second % 60 == 0:
        newsletter.delay_many((f"customer{number}@example.com",) for number in range(200))


@app.cli.command("traffic")
def traffic() -> None:
    """Enqueue a mix of jobs until stopped."""
    for second in itertools.count():
        one_second(second)
        time.sleep(1)
