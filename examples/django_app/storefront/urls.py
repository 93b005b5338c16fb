from django.urls import path
from shop import views

urlpatterns = [
    path("", views.index, name="index"),
    path("exports", views.start_export, name="start_export"),
    path("exports/<int:export_id>.csv", views.download, name="download"),
    path("orders/<int:order_id>/charge", views.charge, name="charge"),
    path("orders/<int:order_id>/receipt", views.send_receipt, name="send_receipt"),
    path("jobs/<job_id>", views.show_job, name="show_job"),
]
