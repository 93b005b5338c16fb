from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from relay import Job, JobNotFound
from shop import tasks
from shop.extensions import db, relay
from shop.models import Export, Order

pages = Blueprint("pages", __name__)


@pages.get("/")
def index() -> ResponseReturnValue:
    return render_template("index.html")


@pages.post("/exports")
def start_export() -> ResponseReturnValue:
    return _watch(tasks.export_orders.delay())


@pages.post("/orders/<int:order_id>/charge")
def charge(order_id: int) -> ResponseReturnValue:
    return _watch(tasks.charge.delay(db.get_or_404(Order, order_id).id))


@pages.post("/orders/<int:order_id>/receipt")
def send_receipt(order_id: int) -> ResponseReturnValue:
    return _watch(tasks.send_receipt.delay(db.get_or_404(Order, order_id).id))


def _watch(job: Job[object]) -> ResponseReturnValue:
    return redirect(url_for(".show_job", job_id=job.id), 303)


@pages.get("/jobs/<job_id>")
def show_job(job_id: str) -> ResponseReturnValue:
    try:
        job = relay.job(job_id).info()
    except JobNotFound:
        abort(404)
    if request.accept_mimetypes.best != "application/json":
        return render_template("job.html", job=job)
    return {
        "id": job.id,
        "state": job.state,
        "progress": job.progress,
        "errors": [error.message for error in job.errors],
        "result": job.result,
    }


@pages.get("/exports/<int:export_id>.csv")
def download(export_id: int) -> ResponseReturnValue:
    return Response(db.get_or_404(Export, export_id).csv, mimetype="text/csv")
