"""A small shop's jobs. They only sleep and fail at random, but the real queue runs them."""

import asyncio
import logging
import random
import secrets
import socket
import time
from datetime import date
from decimal import Decimal

from pydantic import BaseModel, SecretStr

from stoker import Fail, Retry, Stoker, current_job

app = Stoker(name="shop")
log = logging.getLogger("shop")


class Order(BaseModel):
    id: int
    customer_id: int
    total: Decimal


class GatewayError(Exception):
    pass


class PaperJam(Fail):
    pass


@app.task(name="shop.take_orders")
def take_orders() -> int:
    count = random.randint(0, 3)
    for _ in range(count):
        total = Decimal(random.randint(500, 24_000)) / 100
        order = Order(
            id=random.randint(10_000, 99_999), customer_id=random.randint(1, 60), total=total
        )
        charged = charge_card.enqueue(order, card_token=SecretStr(secrets.token_hex(8)))
        send_email.using(after=charged).enqueue(order.customer_id, "receipt")
        notify_warehouse.using(after=charged).enqueue(order.id)
        reindex_customer.using(unique=order.customer_id, delay=5).enqueue(order.customer_id)
        if random.random() < 0.08:
            build_report.enqueue(order.customer_id, month=date.today().replace(day=1))
        if random.random() < 0.05:
            send_email.using(delay=600).enqueue(order.customer_id, "review request")
    return count


@app.task(name="shop.charge_card", queue="payments", retries=4, backoff=[5, 15, 45], priority=5)
def charge_card(order: Order, card_token: SecretStr) -> str:
    log.info("Charging %s for order %d", order.total, order.id)
    time.sleep(random.uniform(0.1, 0.5))
    if random.random() < 0.02:
        raise Fail(f"The card for order {order.id} was declined")
    try:
        if random.random() < 0.1:
            raise ConnectionResetError("Connection reset by peer")
    except OSError as error:
        raise GatewayError("The payment gateway did not answer") from error
    return f"ch_{secrets.token_hex(4)}"


@app.task(name="shop.take_large_order")
def take_large_order(approved: bool = False) -> None:
    order = Order(id=random.randint(10_000, 99_999), customer_id=7, total=Decimal("4800.00"))
    reserved = reserve_stock.enqueue(order.id)
    fulfilled = fulfil_order.using(after=reserved).enqueue(order)
    send_email.using(after=fulfilled).enqueue(order.customer_id, "tracking numbers")
    if approved:
        fulfilled.signal("approval", {"by": "sales"})


@app.task(name="shop.reserve_stock", priority=9)
def reserve_stock(order_id: int) -> None:
    time.sleep(0.1)


@app.task(name="shop.fulfil_order", priority=9)
def fulfil_order(order: Order, parcels: int = 12) -> list[str]:
    job = current_job()
    job.step("charge", charge_account, order)
    job.sleep("cool-off", 3)
    job.wait_for("approval", timeout="3d")
    calls = [{"order_id": order.id, "parcel": n} for n in range(1, parcels + 1)]
    return job.fan_out("labels", print_label, calls)


def charge_account(order: Order) -> str:
    log.info("Charging %s for order %d", order.total, order.id)
    time.sleep(0.3)
    return f"ch_{secrets.token_hex(4)}"


@app.task(name="shop.print_label", threaded=True, concurrency=2)
def print_label(order_id: int, parcel: int) -> str:
    time.sleep(random.uniform(1, 2))
    # Only its first run fails, so that Requeue completes the order.
    if parcel == 4 and current_job().run == 1:
        raise PaperJam(f"The printer jammed on parcel {parcel}. Requeue the order to go on.")
    return f"LBL-{order_id}-{parcel}"


@app.task(name="shop.send_email", queue="email", rate="5/s")
async def send_email(customer_id: int, template: str = "receipt") -> None:
    await asyncio.sleep(random.uniform(0.05, 0.4))
    if random.random() < 0.02:
        raise Retry("The mail server asked us to slow down", after=20)


@app.task(name="shop.notify_warehouse", threaded=True, timeout=30)
def notify_warehouse(order_id: int) -> None:
    log.info("Asking the warehouse to pack order %d", order_id)
    time.sleep(random.uniform(1, 4))


@app.task(name="shop.reindex_customer")
def reindex_customer(customer_id: int) -> None:
    time.sleep(random.uniform(0.01, 0.08))


@app.task(name="shop.build_report", queue="reports", concurrency=1, limit_key="{customer_id}")
def build_report(customer_id: int, month: date) -> str:
    for page in range(1, 11):
        time.sleep(0.3)
        current_job().progress(page, 10)
    return f"reports/{customer_id}-{month:%Y-%m}.pdf"


@app.task(name="shop.fetch_prices", timeout=40, retries=1)
def fetch_prices(feed: str) -> int:
    time.sleep(random.uniform(0.1, 0.3))
    if random.random() < 0.12:
        ours, silent_supplier = socket.socketpair()
        with ours, silent_supplier:
            ours.recv(1)
    return random.randint(900, 1100)


@app.task(name="shop.import_catalogue", queue="reports")
def import_catalogue(pages: int = 80) -> int:
    job = current_job()
    for page in range(job.last_checkpoint or 0, pages):
        time.sleep(0.5)
        job.progress(page + 1, pages)
        if page % 5 == 4:
            log.info("Imported %d of %d pages", page + 1, pages)
            job.checkpoint(page + 1)
    return pages


@app.task(name="shop.send_newsletter", queue="email")
def send_newsletter(readers: int = 40) -> None:
    with app.batch(f"Newsletter of {time.strftime('%H:%M')}") as batch:
        calls = [
            {"customer_id": reader, "template": "newsletter"} for reader in range(1, readers + 1)
        ]
        send_email.using(batch=batch, priority=-1).enqueue_many(calls)
        count_readers.using(after=batch, when="finished").enqueue()


@app.task(name="shop.count_readers")
def count_readers() -> int:
    return len(current_job().parent_results)


@app.task(name="shop.chase_invoices", retries=1, backoff=3)
def chase_invoices(currency: str = "CHF") -> float:
    rates = {"EUR": 1.0, "GBP": 1.17, "USD": 0.92}
    return 120 * rates[currency]


app.recurring("take orders", take_orders, every=1)
app.recurring("large order", take_large_order, every=120)
app.recurring("sync prices", fetch_prices, every=3, kwargs={"feed": "eu"})
app.recurring("import catalogue", import_catalogue, every=20)
app.recurring("newsletter", send_newsletter, cron="*/2 * * * *")
app.recurring("chase invoices", chase_invoices, cron="30 2 * * MON-FRI", timezone="Europe/Berlin")
