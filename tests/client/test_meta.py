import logging
from datetime import date

import pytest
from pydantic import SecretStr

from stoker import ArgumentError, Stoker, current_job
from stoker.testing import isolated

SECRET = "s3cr3t-value-123"


def test_hooks_add_to_each_job_and_learn_its_id(scene, caplog):
    seen = []

    @scene.app.on_enqueue
    def number(call):
        if "n" in call.args:
            call.meta["n"] = call.args["n"]

    @scene.app.after_enqueue
    def note(call, job):
        seen.append((job.id, job.duplicate, call.meta, job.state))
        raise ValueError(call.args)

    given = scene.send.using(meta={"a": 1, "b": 1}).using(meta={"b": 2})
    jobs = given.enqueue_many([{"n": 1}, {"n": 2, "password": SECRET}])
    with scene.app.batch("b") as batch:
        jobs += [scene.send.using(batch=batch).enqueue(**args) for args in ({}, {"n": 3})]
        assert len(seen) == 2
    jobs += [scene.send.using(unique="k").enqueue() for _ in range(2)]
    metas = [{"a": 1, "b": 2, "n": 1}, {"a": 1, "b": 2, "n": 2}, {}, {"n": 3}, {}, {}]
    assert [scene.admin.job(job.id).meta for job in jobs] == metas
    pairs = zip(jobs, metas, strict=True)
    assert seen == [(job.id, job.duplicate, meta, "enqueued") for job, meta in pairs]
    assert "after_enqueue hook failed" in caplog.text
    assert SECRET not in caplog.text


def test_it_is_inherited_with_its_secrets_hidden():
    app, seen = Stoker(), []

    @app.task
    def handler(job_id: int):
        seen.append(current_job().meta)

    @app.task(retries=0)
    def child(copy: str = ""):
        seen.append(meta := current_job().meta)
        logging.warning("Got %s", meta["who"].get_secret_value())
        return meta["who"].get_secret_value()

    @app.task(retries=0, on_failure=handler)
    async def parent():
        job = current_job()
        await job.step_async("one", child.using(meta={"n": 1}).enqueue_async, SECRET)
        await job.fan_out_async("more", child.using(meta={"tenant": "é"}), [{}])
        raise ValueError(SECRET)

    given = {"tenant": "acme", "who": SecretStr(SECRET)}
    with isolated(app) as jobs:
        parent.using(meta=given).enqueue()
        assert jobs.enqueued()[0].meta == given
        ran = jobs.run()
        shown = [(app.admin.job(job.id), app.admin.log(job.id)) for job in ran]
        assert SECRET not in repr((shown, app.admin.jobs()))
    assert seen == [given | {"n": 1}, given | {"tenant": "é"}, given]
    assert current_job().meta == {}


def test_search_finds_values_but_no_secrets(scene):
    own = {"Tenant": "Café Nord", "user": {"id": 7}, "http.method": "GET", "api_key": SECRET}
    job = scene.send.using(meta=own | {"note": "a pw-9876543"}).enqueue(
        x=SECRET, password="pw-9876543"
    )
    other = scene.send.using(meta={"tenant": "acme", "user": {"id": 70}}).enqueue(
        tenant="Café Nord"
    )
    for query in ('META.tenant:"café nord"', "meta.user.id:7", "meta.http.method:get", "meta:nord"):
        assert scene.found(query) == [job.id], query
    for query in (f"meta.api_key:{SECRET}", "meta:s3cr", "meta:9876", "s3cr", "meta.tenant:acm"):
        assert scene.found(query) == [], query

    def labels(query):
        return [each.label for each in scene.admin.suggest(query)]

    assert labels("meta.ht") == ["meta.http.method:"]
    assert labels("meta.tenant:ac") == ["meta.tenant:acme"]
    assert labels("meta.api_key:") == labels("meta.note:") == []
    assert scene.admin.propose("delete", "meta.tenant:acme").total == 1
    assert scene.admin.job(other.id).meta["tenant"] == "acme"


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        ("acme", "takes a dict"),
        ({"a": "x" * 4096}, "limit is 4,096"),
        ({"a": [date(2027, 1, 1)]}, r'meta\["a"\]\[0\] got a date.* Pass a str\.$'),
        ({1: 2}, "Use text keys"),
        ({"a": object()}, "cannot be stored"),
    ],
)
def test_bad_meta_is_refused(meta, message):
    with pytest.raises(ArgumentError, match=message):
        Stoker().task_named("t").using(meta=meta)
