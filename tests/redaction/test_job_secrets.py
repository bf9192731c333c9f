"""Secrets that reach a job other than as its arguments."""

import pytest

from stoker.errors import ConfigurationError
from stoker.storage.dialects.postgres.url import parse
from tests.support.machine import until

TASKS = """
import sys
from pydantic import SecretStr

def tell(said):
    logging.warning("Using %s", said)
    raise PermissionError(f"Refused {said}")

@app.task
def sign_in():
    logging.warning("Got %s", "s3cret-named")
    return {"access_token": "s3cret-named", "header": "Bearer s3cret-named"}

@app.task
def unlock() -> SecretStr:
    return SecretStr("s3cret-typed")

@app.task(retries=0)
def child():
    logging.warning("Starting")
    named, typed = current_job().parent_results
    tell(f"{named['access_token']} {typed.get_secret_value()}")

@app.task(retries=0)
async def defaulted(api_key: str = "s3cret-named", pin: SecretStr = SecretStr("s3cret-typed")):
    tell(f"{api_key} {pin.get_secret_value()}")

@app.task(retries=1, backoff=0.01)
def resumed():
    job = current_job()
    earlier = job.last_checkpoint or {"token": "s3cret-1"}
    job.checkpoint({"token": f"s3cret-{job.attempt}"})
    tell(f"{earlier['token']} s3cret-{job.attempt}")

@app.task
def hand_on(token: str, key: str, api_key: str = "s3cret-default") -> dict[str, str]:
    [named] = current_job().parent_results
    said = f"{token} {api_key} {named['access_token']}"
    app.admin.add_recurring("again", echo, cron="0 0 1 1 *", kwargs={"said": said})
    app.admin.run_task(post.name, {"body": said, "headers": []})
    return {"said": said, "echo": str(echo.enqueue(said, path=key).id)}

@app.task(retries=0)
def echo(said: str = "", path: str = ""):
    job = current_job()
    said = said or job.parent_results[0]["said"]
    job.checkpoint([said])
    tell(said)

def fetch(secret):
    logging.warning("Got %s", secret)
    return secret

@app.task(retries=0)
def paging():
    job = current_job()
    first = job.step("api_token", fetch, "s3cret-first")
    for page in range(101):
        job.step(f"page {page}", dict, page_token=f"cursor-{page}")
    job.checkpoint({"token": fetch("s3cret-saved")})
    job.checkpoint(None)
    print("Printed", first)
    print("Complained of", first, file=sys.stderr)
    tell(first)

class Markup(str): ...

@app.task
def noisy(key: str):
    logging.warning("Looking up %s", key)
    sys.stdout.write(Markup(f"Marked up {key}\\n"))

@app.task
def mint(n: int):
    return fetch(f"s3cret-{n}")

@app.task
def minting():
    current_job().fan_out("tokens", mint, [{"n": 1}])

@app.task
def post(body: str, headers: list[tuple[str, str]]): ...
"""


def test_secrets_of_parents_defaults_and_checkpoints_are_hidden(tasks, admin):
    parents = [tasks.sign_in.enqueue(), tasks.unlock.enqueue()]
    jobs = [tasks.child.using(after=parents).enqueue()]
    jobs += tasks.defaulted.enqueue(), tasks.resumed.enqueue()
    until(lambda: all(job.state == "failed" for job in jobs))
    for job in jobs:
        assert admin.job(job.id).error.message == "Refused [hidden] [hidden]"
        assert admin.log(job.id).lines[-1].message == "Using [hidden] [hidden]"
    shown = [(admin.job(job.id), admin.log(job.id)) for job in parents + jobs]
    for secret in ("s3cret-named", "s3cret-typed", "s3cret-1", "s3cret-2"):
        assert secret not in repr([shown, *admin.export()])


def test_secrets_stay_hidden_when_handed_on_under_ordinary_names(tasks, admin):
    giver = tasks.hand_on.using(after=tasks.sign_in.enqueue()).enqueue("s3cret-given", "a/b.csv")
    reader = tasks.echo.using(after=giver).enqueue()
    result = giver.wait(timeout=30)
    assert result["said"] == "s3cret-given s3cret-default s3cret-named"
    enqueued = tasks.app.job(int(result["echo"]))
    until(lambda: reader.state == enqueued.state == "failed")

    hidden = "[hidden] [hidden] [hidden]"
    assert admin.job(giver.id).result["said"] == hidden
    assert admin.job(enqueued.id).args == {"said": hidden, "path": "a/b.csv"}
    for job in (reader, enqueued):
        assert admin.job(job.id).checkpoint == [hidden]
        assert admin.job(job.id).error.message == f"Refused {hidden}"
        assert admin.log(job.id).lines[-1].message == f"Using {hidden}"
    assert admin.schedule("again").args == {"said": hidden}
    for secret in result["said"].split():
        assert secret not in repr(list(admin.export()))
        assert list(admin.search(secret)) == []
    assert [found.id for found in admin.search("args.path:a/b.csv")] == [enqueued.id]


def test_what_a_job_logged_stays_hidden_once_the_value_is_gone(served, tasks, admin):
    job, giver = tasks.paging.enqueue(), tasks.sign_in.enqueue()
    until(lambda: (job.state, giver.state) == ("failed", "succeeded"))
    log = admin.log(job.id)
    assert [line.message for line in log.lines] == ["Got [hidden]"] * 2 + ["Using [hidden]"]
    assert (log.dropped, admin.job(job.id).runs[0].log_lines) == (0, 3)
    assert "Printed [hidden]\nComplained of [hidden]" in served._processes[0].output
    admin.pause_queue("default")
    try:
        admin.requeue([giver.id])
        assert [line.message for line in admin.log(giver.id, 1).lines] == ["Got [hidden]"]
    finally:
        admin.resume_queue("default")


def test_a_secret_is_hidden_in_a_servers_line_but_not_in_its_time_or_level(served, tasks):
    job = tasks.noisy.enqueue("WARNING")
    job.wait(30)
    output = served._processes[0].output
    assert f"WARNING [job {job.id}] Looking up [hidden]\nMarked up [hidden]" in output


def test_a_childs_result_is_hidden_if_its_fan_out_has_a_secret_name(tasks, admin):
    tasks.minting.enqueue().wait(timeout=30)
    [child] = admin.search(f"task:{tasks.mint.name}")
    assert admin.job(child.id).result == "[hidden]"
    assert "s3cret-1" not in repr([admin.log(child.id), *admin.export()])


def test_search_does_not_match_a_secret_in_a_pair_or_in_json_text(tasks, admin):
    job = tasks.post.enqueue('{"user":"dana","password":"hunter2"}', [("Cookie", "hunter3")])
    assert [found.id for found in admin.search("dana")] == [job.id]
    assert list(admin.search("hunter")) == []


@pytest.mark.parametrize(
    "password",
    [
        "p@ss/cret",
        "p@ss?cret",
        "p@ss:5/cret",
        "p@s/s?cret",
        "p@s/s?cret=x",
        "p@s/s?cret=x/y?user=z",
    ],
)
def test_a_database_password_with_an_unescaped_at_sign_is_refused(password):
    with pytest.raises(ConfigurationError, match="%40") as refusal:
        parse(f"postgresql://ann:{password}@127.0.0.1:5432/db?sslmode=require")
    assert "cret" not in str(refusal.value)


def test_an_at_sign_may_stand_in_a_database_user_or_option():
    url = parse(
        "postgresql://ann@eu:p%40s/s@127.0.0.1/db?pgbouncer=1&sslrootcert=/openssl@3/ca.pem"
    )
    assert [url.options[name] for name in ("user", "password", "host")] == [
        "ann@eu",
        "p@s/s",
        "127.0.0.1",
    ]
