"""Each job runs in an app context of its own, so `db.session` and `url_for` work as in a view."""

import csv
import io
import time

from flask import current_app, url_for

from relay import SkipRetry, current_job
from shop.extensions import db, relay
from shop.models import Export, Order


@relay.task
def export_orders() -> str:
    """Returns the address of the finished file."""
    orders = db.session.scalars(db.select(Order).order_by(Order.id)).all()
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["order", "email", "cents", "paid"])
    for done, order in enumerate(orders, 1):
        writer.writerow([order.id, order.email, order.cents, order.paid])
        time.sleep(0.01)  # Slow enough to watch.
        current_job.set_progress(done, len(orders))
    export = Export(csv=text.getvalue())
    db.session.add(export)
    db.session.commit()
    return url_for("pages.download", export_id=export.id, _external=True)


@relay.task(queue="payments", max_retries=5, retry_backoff=0.5)
def charge(order_id: int) -> str:
    # Plays a payment provider that fails twice. Any exception means a retry.
    if current_job.retries < 2:
        raise ConnectionError("the payment provider did not answer")
    db.get_or_404(Order, order_id).paid = True
    db.session.commit()
    return f"order {order_id} is paid"


@relay.task(queue="mail")
def send_receipt(order_id: int) -> None:
    order = db.get_or_404(Order, order_id)
    if order.email is None:
        raise SkipRetry(f"order {order_id} has no email address")
    current_app.logger.info("A real shop would now write to %s", order.email)
