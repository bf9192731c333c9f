"""An app's own secret names are hidden by every reader, from the first job on."""

from contextlib import closing

import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session

from stoker import Stoker
from stoker.storage import secret_names
from tests.support.scene import Scene

IBAN = "DE02120300"


@pytest.fixture
def bank(database_url):
    with closing(Stoker(database_url, secret_names=["iban"])) as app:
        yield app


@pytest.fixture
def pay(bank):
    return bank.task(lambda iban: None, name="pay")


def shown_with_only(url):
    with closing(Stoker(url)) as reader:
        assert list(reader.admin.search(IBAN)) == []
        assert IBAN not in "".join(reader.admin.export())
        return [job.args for job in reader.admin.jobs().items]


def test_names_are_stored_once_before_the_first_job(pay, database_url, monkeypatch):
    pay.enqueue(IBAN)
    assert shown_with_only(database_url) == [{"iban": "[hidden]"}]
    monkeypatch.delattr(secret_names, "add_before_enqueue")
    pay.enqueue(IBAN)


def test_names_are_stored_before_a_batch(bank, pay, database_url):
    with bank.batch("payments") as batch:
        pay.using(batch=batch).enqueue(IBAN)
    assert shown_with_only(database_url) == [{"iban": "[hidden]"}]


def test_names_outlast_a_first_transaction_that_rolls_back(pay, database_url):
    engine = create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE payments (id integer)"))
    for end in (Session.rollback, Session.commit):
        with Session(engine) as session:
            session.execute(text("INSERT INTO payments VALUES (1)"))
            pay.using(session=session).enqueue(IBAN)
            end(session)
    engine.dispose()
    assert shown_with_only(database_url) == [{"iban": "[hidden]"}]


def test_a_server_stores_its_names_as_it_registers(bank, database_url):
    with closing(Stoker(database_url)) as other:
        other.task(lambda iban: None, name="pay").enqueue(IBAN)
    Scene(bank).server()
    assert shown_with_only(database_url) == [{"iban": "[hidden]"}]
