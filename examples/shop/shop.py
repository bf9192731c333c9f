"""A FastAPI shop that runs its own job server and keeps the dashboard behind its own login.

To try it, run this in the example's directory and open http://127.0.0.1:8000:

    SHOP_PASSWORD=choose-one uvicorn shop:api
"""

import os
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, Form, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column
from starlette.middleware.sessions import SessionMiddleware

from stoker import Stoker
from stoker.dashboard import User, create_dashboard

DATABASE_URL = os.environ.get("SHOP_DATABASE_URL", "sqlite:///shop.db")
PASSWORD = os.environ.get("SHOP_PASSWORD")

engine = create_engine(DATABASE_URL)
app = Stoker(DATABASE_URL, name="shop")


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(primary_key=True)
    item: Mapped[str]
    packed: Mapped[bool] = mapped_column(default=False)


@app.task(retries=5)
def pack_order(order_id: int) -> str:
    with Session(engine) as session, session.begin():
        order = session.get_one(Order, order_id)
        order.packed = True
        return f"Packed {order.item}"


@asynccontextmanager
async def lifespan(api: FastAPI) -> AsyncIterator[None]:
    Base.metadata.create_all(engine)
    # This runs a Stoker server in a child process for as long as the web app runs.
    async with app.lifespan(api):
        yield


def open_session() -> Iterator[Session]:
    with Session(engine) as session:
        yield session


def staff_member(request: Request) -> User | None:
    """Tell the dashboard who is signed in. Returning None refuses the request."""
    return User("staff", "operator") if request.session.get("staff") else None


Database = Annotated[Session, Depends(open_session)]

api = FastAPI(lifespan=lifespan)
api.add_middleware(
    SessionMiddleware, secret_key=os.environ.get("SHOP_SECRET") or secrets.token_hex()
)
api.mount("/jobs", create_dashboard(app, authorize=staff_member))


@api.get("/", response_class=HTMLResponse)
def home() -> str:
    return """<!doctype html><title>Shop</title>
    <form method="post" action="/orders"><label>Item <input name="item" required></label>
      <button>Order</button></form>
    <form method="post" action="/login">
      <label>Staff password <input name="password" type="password" required></label>
      <button>Open the jobs</button></form>"""


@api.post("/orders")
def place_order(item: Annotated[str, Form()], session: Database) -> RedirectResponse:
    order = Order(item=item)
    session.add(order)
    session.flush()
    # Passing the session puts the job in the order's transaction, so both are saved or neither is.
    pack_order.using(session=session).enqueue(order.id)
    session.commit()
    return RedirectResponse(f"/orders/{order.id}", 303)


@api.get("/orders/{order_id}")
def show_order(order_id: int, session: Database) -> dict[str, object]:
    # Check the range first, because the database raises an error for an id that is too large.
    order = session.get(Order, order_id) if 0 < order_id < 2**31 else None
    if order is None:
        raise HTTPException(404, "There is no such order.")
    return {"item": order.item, "packed": order.packed}


@api.post("/login")
def log_in(password: Annotated[str, Form()], request: Request) -> RedirectResponse:
    if not PASSWORD or not secrets.compare_digest(password.encode(), PASSWORD.encode()):
        raise HTTPException(403, "That is not the password in SHOP_PASSWORD.")
    request.session["staff"] = True
    return RedirectResponse("/jobs/", 303)
