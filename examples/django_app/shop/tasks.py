"""relay imports each app's `tasks` module. The ORM works in a job as it does in a view."""

import csv
import io
import logging
import time

from django.urls import reverse

from relay import SkipRetry, current_job
from relay_django import relay
from shop.models import Export, Order

logger = logging.getLogger(__name__)


@relay.task
def export_orders(export_id: int) -> str:
    """Returns the path of the finished file."""
    export = Export.objects.get(pk=export_id)
    orders = list(Order.objects.order_by("pk"))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["order", "email", "cents", "paid"])
    for done, order in enumerate(orders, 1):
        writer.writerow([order.pk, order.email, order.cents, order.paid])
        time.sleep(0.01)  # Slow enough to watch.
        current_job.set_progress(done, len(orders))
    export.csv = text.getvalue()
    export.save()
    return reverse("download", args=[export.pk])


@relay.task(queue="payments", max_retries=5, retry_backoff=0.5)
def charge(order_id: int) -> str:
    # Plays a payment provider that fails twice. Any exception means a retry.
    if current_job.retries < 2:
        raise ConnectionError("the payment provider did not answer")
    Order.objects.filter(pk=order_id).update(paid=True)
    return f"order {order_id} is paid"


@relay.task(queue="mail")
async def send_receipt(order_id: int) -> None:
    order = await Order.objects.aget(pk=order_id)
    if not order.email:
        raise SkipRetry(f"order {order_id} has no email address")
    logger.info("A real shop would now write to %s", order.email)
