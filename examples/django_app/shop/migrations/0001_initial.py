from django.db import migrations, models


def add_sample_orders(apps, schema_editor):
    """Order 2 has no address, so its receipt cannot be sent."""
    orders = apps.get_model("shop", "Order").objects
    for number in range(1, 201):
        email = "" if number == 2 else f"customer{number}@example.com"
        orders.create(email=email, cents=500 + 25 * number)


def primary_key():
    return models.BigAutoField("ID", auto_created=True, primary_key=True, serialize=False)


class Migration(migrations.Migration):
    initial = True

    operations = (
        migrations.CreateModel(
            "Order",
            [
                ("id", primary_key()),
                ("email", models.EmailField(blank=True)),
                ("cents", models.IntegerField()),
                ("paid", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            "Export", [("id", primary_key()), ("csv", models.TextField(blank=True))]
        ),
        migrations.RunPython(add_sample_orders, migrations.RunPython.noop),
    )
