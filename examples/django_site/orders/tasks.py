from django.db import transaction
from jobs import app

from orders.models import Order


@app.task
def pack_order(order_id: int) -> None:
    Order.objects.filter(id=order_id).update(packed=True)


@transaction.atomic
def place_order(item: str) -> Order:
    order = Order.objects.create(item=item)
    # Enqueue only after the commit. Otherwise the job could start before the order exists.
    transaction.on_commit(lambda: pack_order.enqueue(order.id))
    return order
