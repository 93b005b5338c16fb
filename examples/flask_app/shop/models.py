from sqlalchemy.orm import Mapped, mapped_column

from shop.extensions import db


class Order(db.Model):
    id: Mapped[int] = mapped_column(primary_key=True)
    email: Mapped[str | None]
    cents: Mapped[int]
    paid: Mapped[bool] = mapped_column(default=False)


class Export(db.Model):
    id: Mapped[int] = mapped_column(primary_key=True)
    csv: Mapped[str]


def add_sample_orders() -> None:
    """Order 2 has no address, so its receipt cannot be sent."""
    for number in range(1, 201):
        email = None if number == 2 else f"customer{number}@example.com"
        db.session.merge(Order(id=number, email=email, cents=500 + 25 * number))
    db.session.commit()
