"""Types that the tests of arguments and results share."""

import functools
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import (
    BaseModel,
    Field,
    SecretBytes,
    SecretStr,
    computed_field,
    field_serializer,
)

from stoker.serialization.signature import Signature

NAN = float("nan")
DAY = date(2027, 1, 1)


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Line:
    price: Decimal
    scan: bytes = b"\xff\x00"


class Order(BaseModel):
    order_id: int = Field(alias="orderId")
    lines: list[Line] = []
    receipt: bytes = b"\xfe\n"
    ceiling: float = float("inf")

    @computed_field
    def size(self) -> int:
        return len(self.lines)


class RushOrder(Order):
    fee: int = 5


class Login(BaseModel):
    user: str
    phrase: SecretStr
    seed: SecretBytes | None = None


class RevealingLogin(Login):
    @field_serializer("phrase", when_used="json")
    def reveal(self, phrase):
        return phrase.get_secret_value()


class Tree(BaseModel):
    branches: list["Tree"] = []


class Customer:
    pass


def taking(annotation):
    def task(value): ...

    task.__annotations__ = {"value": annotation, "return": annotation}
    return Signature(task, "task")


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 1)


UNTYPED = taking(Any)
