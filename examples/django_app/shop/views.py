from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from relay import JobNotFound
from relay_django import relay
from shop import tasks
from shop.models import Export, Order


def index(request: HttpRequest) -> HttpResponse:
    return render(request, "shop/index.html")


@require_POST
def start_export(request: HttpRequest) -> HttpResponse:
    # The job has its id now and is sent at the commit, so it always finds this row.
    export = Export.objects.create()
    return redirect("show_job", tasks.export_orders.delay(export.pk).id)


@require_POST
def charge(request: HttpRequest, order_id: int) -> HttpResponse:
    order = get_object_or_404(Order, pk=order_id)
    return redirect("show_job", tasks.charge.delay(order.pk).id)


@require_POST
def send_receipt(request: HttpRequest, order_id: int) -> HttpResponse:
    order = get_object_or_404(Order, pk=order_id)
    return redirect("show_job", tasks.send_receipt.delay(order.pk).id)


def show_job(request: HttpRequest, job_id: str) -> HttpResponse:
    try:
        job = relay.job(job_id).info()
    except JobNotFound:
        raise Http404 from None
    return render(request, "shop/job.html", {"job": job})


def download(request: HttpRequest, export_id: int) -> HttpResponse:
    return HttpResponse(get_object_or_404(Export, pk=export_id).csv, content_type="text/csv")
