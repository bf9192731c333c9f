import logging

from django.conf import settings

from orders.models import Order
from stoker.django import app

log = logging.getLogger(__name__)


@app.task
def pack_order(order_id: int) -> None:
    order = Order.objects.get(id=order_id)
    log.info("Packing %s", order.item)
    order.packed = True
    order.save()


@app.task
async def count_unpacked() -> int:
    return await Order.objects.filter(packed=False).acount()


app.recurring("morning-count", count_unpacked, cron="0 7 * * *", timezone=settings.TIME_ZONE)
