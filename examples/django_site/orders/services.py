from django.db import transaction

from orders.models import Order
from orders.tasks import pack_order


@transaction.atomic
def place_order(item: str) -> Order:
    """The order and its job are stored together, or not at all."""
    order = Order.objects.create(item=item)
    pack_order.enqueue(order.id)
    return order
