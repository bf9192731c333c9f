from datetime import date, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, SecretStr

from stoker.admin.context import InvalidArguments
from stoker.admin.forms.corrections import corrected
from stoker.admin.forms.hidden import Edited
from stoker.error_info import ErrorInfo
from stoker.errors import ArgumentError
from stoker.serialization import payload

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

BERLIN = datetime(2027, 1, 31, 14, tzinfo=ZoneInfo("Europe/Berlin"))


class Login(BaseModel):
    user: str
    phrase: SecretStr
    port: int = 22
    retries: int = 0


@pytest.fixture
def sync(scene):
    @scene.app.task(name="sync", concurrency=1, limit_key="{shop}")
    def sync(
        shop: int,
        login: Login | None = None,
        at: datetime | None = None,
        day: date | None = None,
        price: Decimal = Decimal(0),
        password: str = "default-password",
        note: str = "",
        weights: dict[str, int] | None = None,
        extra: Any = None,
    ): ...

    return sync


def correct(scene, job, from_text=False, **arguments):
    correction = corrected(scene.admin, job.id, arguments, from_text)
    if correction.columns:
        scene.overwrite(job, **correction.columns)
    return correction


def arrives(task, correction):
    return task._definition.signature.decode_named(correction.columns["args"])


def test_what_is_not_given_arrives_exactly_as_before(scene, sync):
    login = Login(user="dana", phrase="open sesame")
    given = {"login": login, "at": BERLIN, "price": Decimal("1.10"), "password": "hunter22"}
    job = scene.fail(sync.enqueue(1, **given))

    correction = correct(scene, job, shop=2, day=date(2027, 2, 1), password="[hidden]")
    got = arrives(sync, correction)
    assert got == given | {"shop": 2, "day": date(2027, 2, 1)}
    assert (got["at"].tzinfo, str(got["price"])) == (BERLIN.tzinfo, "1.10")
    assert got["login"].model_fields_set == {"user", "phrase"}
    assert correction.names == ["shop", "day"]
    assert correction.target == (job.id, "failed", 1)
    assert scene.admin.job(job.id).limit_key == "2"


def test_a_changed_part_loses_its_old_details_and_its_neighbours_keep_theirs(scene, sync):
    job = scene.fail(sync.enqueue(1, Login(user="dana", phrase="open sesame"), BERLIN))
    login = scene.admin.job(job.id).args["login"] | {"port": 2222}
    got = arrives(sync, correct(scene, job, login=login, at="2027-01-31T15:00Z"))
    assert got["login"].model_dump(exclude_unset=True) == {
        "user": "dana",
        "phrase": SecretStr("open sesame"),
        "port": 2222,
    }
    assert got["at"].isoformat() == "2027-01-31T15:00:00+00:00"
    assert scene.admin.job(job.id).args["login"]["phrase"] == "[hidden]"


A, B = {"user": "a", "token": "secret-a"}, {"user": "b", "token": "secret-b"}
SHOWN_A, SHOWN_B = A | {"token": "[hidden]"}, B | {"token": "[hidden]"}


@pytest.mark.parametrize(
    ("old", "given", "new"),
    [
        (A | {"page": 1}, {"user": "c"}, A | {"user": "c"}),
        (A, Edited('{"user": "c"}'), {"user": "c"}),
        ([A, B], [SHOWN_B, SHOWN_A], [B, A]),
        ([A, B], [SHOWN_B], [B]),
        ([A, B], [SHOWN_A, SHOWN_B | {"user": "c"}], [A, B | {"user": "c"}]),
        ([A, B], [SHOWN_B, SHOWN_A | {"user": "c"}], None),
        ([A, B], [SHOWN_B | {"user": "c"}], None),
        (A, {"user": "[hidden]"}, None),
        (A, {"user": "a", "token": "[hidden]x"}, None),
        (A, {"user": "a", "tokn": "[hidden]"}, None),
        ("redis://u:pa55word@old/0", "redis://u:[hidden]@old/1", "redis://u:pa55word@old/1"),
        ("redis://u:pa55word@old/0", "redis://u:[hidden]@new/0", None),
        ("redis://u:pa55word@old/0", "redis://u:[hidden]@old@new/0", None),
        ("https://old/a?token=pa55word", "https://new/a?token=[hidden]", None),
        ("host=old password=pa55word", "host=new password=[hidden]", None),
        ("redis://u:pa55word@old/0", "show me [hidden]", None),
        (
            ["--password", "pa55word"],
            ["-v", "--password", "[hidden]"],
            ["-v", "--password", "pa55word"],
        ),
        ("PGPASSWORD=pa55word psql a", "PGPASSWORD=[hidden] psql b", "PGPASSWORD=pa55word psql b"),
        ("plain", "[hidden]", None),
    ],
)
def test_hidden_stands_for_the_secret_in_its_place_or_is_refused(scene, sync, old, given, new):
    job = scene.fail(sync.enqueue(1, extra=old))
    if new is None:
        with pytest.raises(InvalidArguments, match=r"which secret is meant|to another host"):
            correct(scene, job, extra=given)
    else:
        correction = correct(scene, job, isinstance(given, Edited), extra=given)
        assert arrives(sync, correction)["extra"] == new


def test_hidden_inside_a_model_is_not_stored_either(scene, sync):
    job = scene.fail(sync.enqueue(1, Login(user="dana", phrase="open sesame")))
    correction = correct(scene, job, login=Login(user="lee", phrase="[hidden]"))
    assert arrives(sync, correction)["login"] == Login(user="lee", phrase="open sesame")


def test_a_replaced_secret_stays_hidden_in_old_errors_and_in_its_copies(scene, sync):
    error = ErrorInfo("ValueError", "Bad password first/one", "ValueError: first/one", "")
    note = "used first/one" + "." * 2000
    job = scene.fail(sync.enqueue(1, password="first/one", note=note), error)
    sizes = [len(correct(scene, job, password="second/one").columns["args"])]
    for password in ("first/one", "second/one") * 2:
        sizes.append(len(correct(scene, job, password=password).columns["args"]))
    assert sizes[2] == sizes[4]
    assert "first/one" not in repr(
        [scene.admin.job(job.id), scene.admin.jobs("failed").items[0].args]
    )


def test_a_secret_of_the_dropped_checkpoint_stays_hidden(scene, sync):
    job = scene.fail(sync.enqueue(1), ErrorInfo("ValueError", "Got session-9876", "", ""))
    scene.overwrite(job, checkpoint='{"token":"session-9876"}')
    scene.admin.requeue([job.id], args={"shop": 2})
    assert "session-9876" not in repr(scene.admin.job(job.id))


def test_a_refusal_does_not_quote_the_secret_in_a_key(scene, sync):
    job = scene.fail(sync.enqueue(1, weights={"redis://u:pa55word@cache": 1}))
    with pytest.raises(InvalidArguments) as refusal:
        correct(scene, job, weights={"redis://u:[hidden]@cache": "x"})
    assert refusal.value.fields == {"weights": "redis://u:[hidden]@cache must be a whole number."}


def test_a_job_from_before_a_change_of_signature_can_be_made_to_fit(scene, sync):
    job = scene.fail(sync.enqueue(1))
    scene.overwrite(job, args='{"store":1,"note":"x"}')
    assert [each.value for each in scene.admin.job_form(job.id).arguments.fields][-4:] == [
        "x",
        None,
        None,
        "1",
    ]
    with pytest.raises(InvalidArguments) as refusal:
        correct(scene, job, note="y", shpo=1)
    assert refusal.value.fields.keys() == {"shop", "store", "shpo"}
    correction = correct(scene, job, True, shop="1", store="", note="")
    assert payload.load(correction.columns["args"]) == {"shop": 1}


def test_the_same_values_change_nothing_and_a_running_job_is_refused(scene, sync):
    job = scene.fail(sync.enqueue(1, Login(user="dana", phrase="open sesame"), password="hunter22"))
    assert corrected(scene.admin, job.id, scene.admin.job(job.id).args, False).columns == {}
    scene.start(running := sync.enqueue(2))
    with pytest.raises(ArgumentError, match="is running"):
        correct(scene, running, shop=3)


def test_requeue_stores_the_correction_and_records_only_its_names(scene, sync):
    job = scene.fail(sync.enqueue(1, password="hunter22"))
    assert scene.admin.requeue([job.id], args={"shop": 2, "note": "private"}).changed == [job.id]
    info, entry = scene.admin.job(job.id), scene.admin.audit().items[0]
    assert (info.state, info.limit_key) == ("enqueued", "2")
    assert info.args == {"shop": 2, "password": "[hidden]", "note": "private"}
    for said in (info.history[-1].message, entry.target):
        assert "shop" in said and "note" in said and "private" not in said
