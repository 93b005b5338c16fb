from django.db import models


class Order(models.Model):
    email = models.EmailField(blank=True)
    cents = models.IntegerField()
    paid = models.BooleanField(default=False)


class Export(models.Model):
    csv = models.TextField(blank=True)
