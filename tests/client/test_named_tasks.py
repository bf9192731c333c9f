"""A service that enqueues tasks whose code it does not have."""

import asyncio
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from uuid import UUID

import pytest
from pydantic import BaseModel, SecretStr
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

from stoker import ArgumentError, NotFound, Stoker
from stoker.admin.forms import by_name
from stoker.server.heartbeat import register
from stoker.testing import Sandbox, isolated


class Plan(Enum):
    FREE = "free"


class Card(BaseModel):
    holder: str
    code: SecretStr


class Receipt(BaseModel):
    day: date


def charge(order_id: int, region: str = "eu", pin: SecretStr | None = None) -> Receipt:
    return Receipt(day=date(2027, 1, order_id))


@pytest.fixture
def service(scene):
    options = {"queue": "billing", "priority": 5, "rescues": 0, "concurrency": 1}
    scene.app.task(name="billing.charge", limit_key="{region}-{order_id}", **options)(charge)
    scene.server()
    with closing(Stoker(scene.app.settings.url)) as service:
        yield service


def test_a_job_follows_the_declared_rules_and_gives_a_plain_result(scene, service):
    task, calls = service.task_named(" Billing.Charge "), []
    service.on_enqueue(calls.append)
    job = task.using(unique="order-7").enqueue(7, pin="8642")
    info = scene.admin.job(job.id)
    assert (info.task, info.queue, info.priority) == ("billing.charge", "billing", 5)
    assert (info.limit_key, info.args) == ("eu-7", {"order_id": 7, "pin": "[hidden]"})
    assert [(call.queue, call.args["pin"]) for call in calls] == [("billing", "8642")]
    again = task.using(unique="order-7").enqueue(order_id=7)
    assert (again.id, again.duplicate) == (job.id, True)
    with pytest.raises(ArgumentError, match="at most once"):
        task.using(retries=1).enqueue(order_id=7)
    scene.succeed(job, '{"day": "2027-01-07"}')
    assert job.wait(5) == {"day": "2027-01-07"}


def test_sessions_batches_parents_and_the_async_forms_work(scene, service):
    task = service.task_named("billing.charge")
    engine = create_engine(service.settings.url.replace("postgresql:", "postgresql+psycopg:"))
    with Session(engine) as session:
        task.using(session=session).enqueue(order_id=1)
    engine.dispose()
    assert scene.found() == []
    with service.batch("orders") as batch:
        members = task.using(batch=batch).enqueue_many([{"order_id": 1}, {"order_id": 2}])
    child = asyncio.run(task.using(after=iter(members)).enqueue_async(order_id=3))
    (later,) = asyncio.run(task.using(delay="1h").enqueue_many_async([{"order_id": 4}]))
    assert [each.state for each in (*members, child, later)] == [
        *("enqueued", "enqueued", "awaiting", "scheduled")
    ]
    assert scene.admin.job(members[1].id).batch.id == batch.id


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_python_values_arrive_as_the_task_declares_them(scene, service):
    def typed(at: datetime, sum: Decimal, key: UUID, plan: Plan, card: Card, by: dict[int, date]):
        arrived.update(at=at, sum=sum, key=key, plan=plan, card=card, by=by)

    arrived = {}
    given = {
        "at": datetime(2027, 1, 2, 3, tzinfo=UTC),
        "sum": Decimal("0.10"),
        "key": UUID(int=7),
        "plan": Plan.FREE,
        "card": Card(holder="Ada", code="8642"),
        "by": {1: date(2027, 1, 2)},
    }
    scene.app.task(name="typed")(typed)
    with closing(Sandbox(scene.app)) as worker:
        job = service.task_named("typed").enqueue(**given)
        worker.run()
    assert arrived == given
    assert scene.admin.job(job.id).args["card"] == {"holder": "Ada", "code": "[hidden]"}


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_bad_call_is_refused_by_name_and_nothing_is_stored(scene, service):
    @scene.app.task(name="total")
    def total(*numbers: list[int]): ...

    scene.app.task(name="untyped")(lambda first, *rest: None)
    scene.server("web-2:1")
    task = service.task_named("billing.charge")
    for call, message in [
        (lambda: task.enqueue(7, "eu", None, 1), "only these by position: order_id, region, pin"),
        (lambda: task.enqueue(7, order_id=7), "order_id=.* given twice"),
        (lambda: task.enqueue(True), "order_id: It must be a whole number"),
        (lambda: task.enqueue(7, "\ud800"), "region: It has a lone surrogate"),
        (lambda: service.task_named("total").enqueue([1, 2]), "none by position"),
        (lambda: service.task_named("untyped").enqueue(1, [2]), "by position: first.$"),
        (lambda: task.enqueue(order_id="x"), "order_id: It must be a whole number"),
        (lambda: task.enqueue(order=7), "nearest is 'order_id'"),
        (lambda: task.enqueue_many([{"order_id": 1}, {}]), "index 1: .*order_id"),
        (lambda: task.enqueue_many([7]), "index 0: .*not a dict"),
        (lambda: task.using(priority="high"), "priority must be"),
        (lambda: service.task_named(charge), "A task's name must be"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            call()
    with pytest.raises(NotFound, match=r"Did you mean billing.charge\?.*allow_undeclared"):
        service.task_named("billing.chrage").enqueue(order_id=7)
    assert scene.found() == []


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_service_may_be_deployed_first_and_follows_later_deploys(scene, service, monkeypatch):
    monkeypatch.setattr(by_name, "_FRESH_FOR", 0)
    task = service.task_named("billing.refund", allow_undeclared=True)
    early = task.enqueue(day=date(2027, 1, 2), pin=SecretStr("8642"))
    info = scene.admin.job(early.id)
    assert info.diagnosis.code == "unknown_task"
    assert info.args == {"day": "2027-01-02", "pin": "[hidden]"}
    short = service.task_named("charge", allow_undeclared=True).enqueue(order_id=7)
    assert scene.admin.job(short.id).task == "charge"
    with pytest.raises(NotFound, match="No server has declared"):
        service.task_named("billing.refund").enqueue()
    scene.task("billing.refund", queue="refunds")
    scene.server("web-2:1")
    assert scene.admin.job(task.enqueue().id).queue == "refunds"


def test_it_costs_the_round_trips_of_any_enqueue(postgres_url, proxy, monkeypatch):
    monkeypatch.setattr(by_name, "_FRESH_FOR", 600)
    with closing(Stoker(postgres_url)) as worker, closing(Stoker(proxy.route(postgres_url))) as app:
        worker.task(name="billing.charge")(charge)
        with worker.database.write() as tx:
            register(tx, "web-1:1", worker)
        for _ in range(2):
            proxy.reset_counts()
            app.task_named("billing.charge").enqueue(order_id=1)
        assert proxy.round_trips == 1


def test_an_isolated_service_sees_its_calls_and_uses_the_code_that_it_has(tmp_path):
    app = Stoker(tmp_path / "never.db")
    remote, own = app.task_named("billing.refund"), app.task_named("billing.charge")
    app.task(name="billing.charge")(charge)
    with isolated(app) as jobs:
        remote.using(priority=2).enqueue(amount=Decimal("1.50"))
        job = own.enqueue(7)
        (call,) = jobs.enqueued(remote)
        assert (call.kwargs, call.priority) == ({"amount": "1.50"}, 2)
        jobs.run()
        assert job.wait() == Receipt(day=date(2027, 1, 7))
        assert jobs.enqueued("billing.refund") == [call]
    assert not (tmp_path / "never.db").exists()


def test_a_schedule_takes_the_name_itself(scene, service):
    with pytest.raises(ArgumentError, match="a task's name, not <NamedTask charge>"):
        service.admin.add_recurring("hourly", service.task_named("charge"), every="1h")
