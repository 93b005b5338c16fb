def application(send):
    from django.core.wsgi import get_wsgi_application
    from django.http import HttpResponse
    from django.urls import path

    from .urls import urlpatterns

    def enqueue(request, number):
        send(number)
        return HttpResponse("queued")

    urlpatterns.append(path("<int:number>", enqueue))
    return get_wsgi_application()
