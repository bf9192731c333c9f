import json
import sys

import pytest

from stoker import Stoker
from stoker.sentry import scrubber
from tests.support.machine import until

pytestmark = pytest.mark.slow

#: Each part has "Zq", so that one search finds a copy however it was cut or escaped.
TOKEN = "Zq1aaaaaZq2bbbbbZq3cccccZq4ddddd"
PASSWORD = "Zq5 'e\\\"é@Zq6/%\nZq7"

TASKS = """
import json, shlex, urllib.parse, urllib.request
import sqlalchemy
from pydantic import SecretStr

log = logging.getLogger("shop")
cache = {}

if "pytest" not in sys.modules:
    import sentry_sdk, stoker.sentry
    from sentry_sdk.integrations.logging import LoggingIntegration
    from sentry_sdk.integrations.sqlalchemy import SqlalchemyIntegration

    stoker.sentry.install(app)
    sentry_sdk.init(
        traces_sample_rate=1,
        max_value_length=400,
        attach_stacktrace=True,
        auto_enabling_integrations=False,
        integrations=[LoggingIntegration(event_level=logging.ERROR), SqlalchemyIntegration()],
        before_send=lambda event, hint: event | {"extra": {**event["extra"], "own": str(hint)}},
    )

def use(secret):
    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        connection.execute(sqlalchemy.text("select :given"), {"given": secret})
        connection.exec_driver_sql("select '%s'" % secret.replace("'", "''"))
    address = os.environ["SENTRY_DSN"].replace("public@", "")
    quoted = urllib.parse.quote(secret, safe="")
    urllib.request.urlopen(f"{address}/{quoted}?q={quoted}").read()
    subprocess.run(["true", secret])
    log.info("Using %s and %r", secret, [secret], extra={"used": secret})
    log.error("Refused %s", secret)
    sentry_sdk.set_extra("copies", [repr(json.dumps(secret)), secret.encode(), {secret: 1}])
    sentry_sdk.set_extra("cut", "." * 383 + secret)
    sentry_sdk.set_tag("ends", f"{secret[:12]} {secret[-12:]}")
    sentry_sdk.set_context("bank", {"type": secret})
    sentry_sdk.set_user({"id": secret})
    sentry_sdk.get_isolation_scope().add_attachment(secret.encode(), "used.txt")
    with sentry_sdk.start_span(name=f"call {secret}"):
        sentry_sdk.capture_message(f"Saw {secret}")
    if sentry_sdk.VERSION.startswith("3"):
        sentry_sdk.logger.info("Saw {given}", given=secret)
        sentry_sdk.metrics.count("uses", 1, attributes={"given": secret})
    cache["client"], letters = secret, secret.encode().hex()
    try:
        raise KeyError(secret)
    except KeyError as error:
        raise ExceptionGroup(secret, [PermissionError(f"Refused {secret}")]) from error

@app.task(name="plain", retries=0)
def plain(api_key: str): use(api_key)

@app.task(name="awaited", retries=0)
async def awaited(login: SecretStr): await asyncio.to_thread(use, login.get_secret_value())

@app.task(name="threaded", retries=0, threaded=True)
def threaded(login: dict): use(login["password"])

@app.task(name="short", retries=0)
def short(password: str):
    copy = password
    raise ValueError

@app.task(name="later", retries=0)
def later(order: str):
    left = cache["client"]
    raise ValueError(left)

if __name__ == "__main__":
    from sqlalchemy.orm import Session

    url = app.settings.url.replace("postgresql:", "postgresql+psycopg:")
    given = os.environ["GIVEN"]
    with Session(sqlalchemy.create_engine(url)) as session:
        plain.using(session=session, delay=600).enqueue(given)
        short.using(session=session, delay=600).enqueue(given[:3])
        session.commit()
    for body in ({"args": {"login": given[:3]}}, {"arg.login": given[:3]}):
        sentry_sdk.capture_event({"message": "Refused form", "request": {"data": body}})
    try:
        raise RuntimeError(f"The view failed: {os.environ['DATABASE_PASSWORD']} at {url}")
    except RuntimeError:
        sentry_sdk.capture_exception()
"""


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_no_secret_reaches_sentry_by_any_route(project, sentry):
    project.url += f"{'&' if '?' in project.url else '?'}password=Zq8database"
    tasks = project.define(TASKS, workers=1)
    server = project.server(SENTRY_DSN=sentry.dsn)
    web = project.spawn(
        [sys.executable, tasks.__file__],
        SENTRY_DSN=sentry.dsn,
        GIVEN=TOKEN,
        DATABASE_PASSWORD="Zq8database",
    )
    tasks.plain.enqueue(TOKEN)
    until(lambda: tasks.app.admin.counts()["failed"])
    tasks.later.enqueue("order-7")
    tasks.short.enqueue("Zq9")
    tasks.awaited.enqueue(tasks.SecretStr(PASSWORD))
    tasks.threaded.enqueue({"password": PASSWORD[::-1].replace("qZ", "Zq")})
    assert web.popen.wait(60) == 0
    until(lambda: tasks.app.admin.counts()["failed"] == 5)
    assert server.stop() == 0

    text = sentry.text
    assert [text[max(at - 150, 0) : at + 30] for at in [text.find("Zq")] if at >= 0] == []
    assert TOKEN.encode().hex() not in text
    for arrived in ("The view failed", "used.txt", "call [hidden]", "true [hidden]", "select ?"):
        assert arrived in text
    assert len(sentry.events()) == 14
    failure = sentry.events("plain")[-1]
    assert "Refused [hidden]" in [each["value"] for each in failure["exception"]["values"]]
    [later] = sentry.events("later")
    assert (later["breadcrumbs"]["values"], "ends" in later["tags"]) == ([], False)
    [frame] = later["exception"]["values"][0]["stacktrace"]["frames"]
    assert json.dumps(frame["vars"]) == json.dumps({"order": "'order-7'", "left": "'[hidden]'"})


def test_ordinary_words_stay_in_the_web_apps_events(monkeypatch):
    monkeypatch.setattr(scrubber, "apps", [Stoker("postgresql://shop:shop@127.0.0.1/shop")])
    scrubber.remember_arguments(['{"key": "reports/may.pdf"}'])
    event = {"message": "shop.views failed at /reports/may.pdf"}
    assert scrubber.Scrubber().payload(event) == event
