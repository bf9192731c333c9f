"""An app's own secret names are hidden by every reader, from the first job on."""

from contextlib import closing

import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session

from stoker import Stoker
from stoker.admin.shared_settings import SharedSettings
from stoker.error_info import ErrorInfo
from stoker.storage import alerts, secret_names
from stoker.storage.queue import steps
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


def test_a_new_name_is_hidden_in_lists_of_jobs_with_long_arguments(bank, scene):
    far = {f"k{n}": "x" * 100 for n in range(20)} | {"iban": IBAN}
    job = scene.failed(ErrorInfo("ValueError", f"Bad {IBAN}", ""), note=f"To {IBAN}", far=far)
    Scene(bank).server()
    [listed] = scene.admin.jobs("failed").items
    assert (listed.id, listed.args["note"]) == (job.id, "To [hidden]")
    assert listed.error.message == "Bad [hidden]"
    assert IBAN not in repr(scene.admin.failure_groups())


def test_a_removed_name_stays_secret_for_the_jobs_that_had_it(bank, pay, scene):
    old = pay.enqueue(IBAN)
    shared = SharedSettings(scene.database, scene.app.settings, in_server=True)
    shared.publish()
    new = scene.send.enqueue(iban=IBAN)
    assert [job.args["iban"] for job in scene.admin.jobs().items] == [IBAN, "[hidden]"]
    assert [scene.admin.job(job.id).args["iban"] for job in (new, old)] == [IBAN, "[hidden]"]
    assert [job.id for job in scene.admin.search(IBAN)] == [new.id]
    with scene.writing() as tx:
        tx.execute(text(f"DELETE FROM stoker_jobs WHERE id = {old.id}"))
    shared.publish()
    with scene.database.read() as tx:
        assert "iban" not in secret_names.among(alerts.shared_settings(tx))


def test_an_early_signals_name_is_audited_without_the_jobs_secrets(scene):
    job = scene.send.enqueue(password="s3cret-given")
    run = scene.start(job)
    step = steps.Finished(job.id, run.number, "step:token", "token", 1, 0, '"s3cret-stored"')
    steps.store(scene.database, [step])
    job.signal("confirm-s3cret-given")
    scene.admin.signal(job.id, "undo-s3cret-stored")
    names = {entry.target.partition(": ")[2] for entry in scene.admin.audit().items}
    assert names == {"confirm-[hidden]", "undo-[hidden]"}
