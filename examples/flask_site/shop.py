"""A Flask shop with an app factory, jobs that use its models, and the dashboard behind its login.

To try it, install Flask-SQLAlchemy, run these in the example's directory, each in its own
terminal, and open http://127.0.0.1:5000:

    stoker server "shop:create_app()"
    SHOP_PASSWORD=choose-one flask --app shop run
"""

import secrets
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Request, abort, current_app, redirect, request, session, url_for
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy.orm import Mapped, mapped_column
from werkzeug import Response

import stoker.flask
from stoker import Stoker
from stoker.dashboard import User

db = SQLAlchemy()
jobs = Stoker(name="shop")
pages = Blueprint("shop", __name__)


class Order(db.Model):
    id: Mapped[int] = mapped_column(primary_key=True)
    item: Mapped[str]
    packed: Mapped[bool] = mapped_column(default=False)


@jobs.task(retries=5)
def pack_order(order_id: int) -> str:
    # A job has an app context, so `db.session` and `current_app` work as they do in a view.
    order = db.session.get_one(Order, order_id)
    order.packed = True
    db.session.commit()
    return f"Packed {order.item} in {current_app.config['WAREHOUSE']}"


def staff_member(request: Request) -> User | Response:
    if session.get("staff"):
        return User("staff", "operator")
    return redirect(url_for("shop.home"))


def create_app(config: dict[str, Any] | None = None) -> Flask:
    app = Flask(__name__)
    app.config.update(
        SQLALCHEMY_DATABASE_URI=f"sqlite:///{Path('shop.db').resolve()}",
        SECRET_KEY=secrets.token_hex(),
        SESSION_COOKIE_SAMESITE="Lax",
        WAREHOUSE="Leeds",
    )
    app.config.from_prefixed_env("SHOP", loads=str)
    app.config.update(config or {})
    app.register_blueprint(pages)
    db.init_app(app)
    with app.app_context():
        db.create_all()
        jobs.configure(database_url=db.engine.url)
        if stoker.is_loading_app():
            # With --preload, forked workers must not share the connection that made the tables.
            db.engine.dispose()
    stoker.flask.init_app(app, jobs, authorize=staff_member)
    return app


@pages.get("/")
def home() -> str:
    return """<!doctype html><title>Shop</title>
    <form method="post" action="/orders"><label>Item <input name="item" required></label>
      <button>Order</button></form>
    <form method="post" action="/login">
      <label>Staff password <input name="password" type="password" required></label>
      <button>Open the jobs</button></form>"""


@pages.post("/orders")
def place_order() -> Response:
    order = Order(item=request.form["item"])
    db.session.add(order)
    db.session.flush()
    # Passing the session puts the job in the order's transaction, so both are saved or neither is.
    pack_order.using(session=db.session).enqueue(order.id)
    db.session.commit()
    return redirect(url_for("shop.show_order", order_id=order.id), 303)


@pages.get("/orders/<int(max=2147483647):order_id>")
def show_order(order_id: int) -> dict[str, object]:
    order = db.get_or_404(Order, order_id)
    return {"item": order.item, "packed": order.packed}


@pages.post("/login")
def log_in() -> Response:
    password = current_app.config.get("PASSWORD")
    if not (
        password and secrets.compare_digest(request.form["password"].encode(), password.encode())
    ):
        abort(403, "That is not the password in SHOP_PASSWORD.")
    session["staff"] = True
    return redirect(url_for("stoker.dashboard"), 303)
