"""The everyday job: it takes a model of about 1 KB, logs one line and returns a small result.

Every library runs this same code. Besides the standard library, it needs only pydantic.
"""

import logging
import os
import random
from datetime import UTC, date, datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field, HttpUrl

from benchmarks.harness import job_times

#: Whether this process enqueues and runs everyday jobs instead of empty ones.
IS_CHOSEN = os.environ.get("BENCHMARK_SCENARIO") == "everyday"

log = logging.getLogger("shop")
_TEXT = (
    "please leave the parcel with a neighbour if nobody answers ring twice blue cotton shirt large "
    "ceramic mug walnut shelf garden lamp wool blanket travel kettle gift wrap fragile second floor"
)
_WORDS = _TEXT.split()


class Address(BaseModel):
    street: str
    city: str
    postcode: str
    country: str


class Customer(BaseModel):
    id: int
    name: str
    email: str = Field(pattern=r"^[^@\s]+@[^@\s]+$")
    address: Address


class Item(BaseModel):
    sku: str
    title: str
    quantity: int = Field(gt=0)
    price: float


class Order(BaseModel):
    number: int
    status: Literal["paid", "invoiced"]
    placed_at: datetime
    deliver_on: date
    customer: Customer
    items: list[Item]
    note: str
    receipt_url: HttpUrl


def confirm(order: Order) -> dict[str, float]:
    job_times.shared().start(order.number)
    total = round(sum(item.quantity * item.price for item in order.items), 2)
    log.info("Confirmed order %d of %d items for %.2f", order.number, len(order.items), total)
    return {"order": order.number, "total": total}


def sample(number: int) -> Order:
    rng = random.Random(number)

    def words(count: int) -> str:
        return " ".join(rng.choices(_WORDS, k=count)).capitalize()

    placed_at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(10**7))
    customer = rng.randrange(10**6)
    address = Address(
        street=f"{rng.randrange(1, 200)} {words(2)} Road",
        city=words(1),
        postcode=f"{rng.randrange(10**5):05}",
        country=rng.choice(["DE", "FR", "NZ", "US"]),
    )
    items = [
        Item(
            sku=f"SKU-{rng.randrange(10**6):06}",
            title=words(4),
            quantity=rng.randint(1, 5),
            price=rng.randrange(100, 20_000) / 100,
        )
        for _ in range(rng.randint(3, 7))
    ]
    return Order(
        number=number,
        status=rng.choice(["paid", "invoiced"]),
        placed_at=placed_at,
        deliver_on=placed_at.date() + timedelta(days=rng.randint(1, 9)),
        customer=Customer(
            id=customer, name=words(2), email=f"c{customer}@example.com", address=address
        ),
        items=items,
        note=words(rng.randint(20, 40)),
        receipt_url=f"https://shop.example.com/receipts/{rng.getrandbits(64):016x}?lang=en",
    )


def log_to_stderr() -> None:
    """Write the job's line as a Stoker server does by default, however the library logs."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
