import json
import random
from datetime import UTC, datetime

import pytest

from stoker.admin.search import scanner
from stoker.admin.search.parser import parse
from stoker.error_info import ErrorInfo
from stoker.errors import ArgumentError
from tests.support.scene import BOOM, ids

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr(scanner, "_FIRST_CHUNK_SIZE", 3)
    monkeypatch.setattr(scanner, "_MAX_CHUNK_SIZE", 7)


def test_counts_have_every_state_and_scheduled_includes_retries(scene):
    assert set(scene.admin.counts().values()) == {0}
    scene.send.using(delay=60).enqueue()
    scene.fail(scene.send.enqueue(), retry_in=60)
    scene.failed()
    zeros = dict.fromkeys(["awaiting", "enqueued", "processing", "succeeded", "deleted"], 0)
    assert scene.admin.counts() == zeros | {"scheduled": 2, "failed": 1}
    assert scene.admin.list_counts() == scene.admin.counts() | {"retries": 1, "all": 3}


def test_each_list_has_the_order_that_suits_it(scene):
    late, soon = (scene.send.using(delay=delay).enqueue() for delay in (900, 300))
    retry = scene.fail(scene.send.enqueue(), retry_in=600)
    brief, long = scene.send.enqueue(), scene.send.enqueue()
    scene.start(brief, ago=1)
    scene.start(long, ago=100)
    second, first = scene.send.enqueue(), scene.send.enqueue()
    for job in (first, second):
        scene.succeed(job)
    old, other, new = scene.send.enqueue(), scene.report.enqueue(1), scene.send.enqueue()
    urgent = scene.report.using(priority=5).enqueue(2)

    assert scene.found(state="scheduled") == ids(soon, retry, late)
    assert scene.found(state=" Retries ") == ids(retry)
    assert scene.found(state="processing") == ids(long, brief)
    assert scene.found(state="succeeded") == ids(second, first)
    assert scene.found(state="enqueued") == ids(urgent, old, other, new)
    assert scene.found("queue:reports", "enqueued") == ids(urgent, other)
    assert scene.found() == list(range(urgent.id, 0, -1))


@pytest.mark.usefixtures("short_chunks")
def test_every_index_finds_what_a_plain_filter_finds(scene):
    pick = random.Random(5)
    errors = [BOOM, ErrorInfo("KeyError", "'x'", place="shop.py:9 in send")]
    tasks = [scene.send, scene.task("shop.other")]
    with scene.app.batch("all") as batch:
        jobs = scene.send.using(batch=batch).enqueue_many([{"n": n % 3} for n in range(15)])
    for _ in range(8):
        placed = pick.choice(tasks).using(queue=pick.choice("ab"), priority=pick.randrange(2))
        jobs += placed.enqueue_many([{"n": pick.randrange(3)} for _ in range(12)])
    for job in pick.sample(jobs, 40):
        scene.fail(job, pick.choice(errors), pick.choice([None, 600]))
    scene.admin.delete(ids(*pick.sample(jobs, 25)))
    checks = {
        "task:other": lambda job: job.task == "shop.other",
        "queue:a queue:default": lambda job: job.queue in ("a", "default"),
        "args.n:2": lambda job: job.args["n"] == 2,
        "task:send queue:b args.n:1": lambda j: (j.task[-1], j.queue, j.args["n"]) == ("d", "b", 1),
        "error:keyerror since:1h": lambda job: job.error and job.error.type == "KeyError",
    }
    for state in ("enqueued", "failed", "scheduled", "retries", "deleted", "all"):
        listed = list(scene.admin.search(state=state))
        assert len(listed) == scene.admin.list_counts()[state] > 5
        for query, check in checks.items():
            assert scene.found(query, state) == [job.id for job in listed if check(job)]
        members = sorted((job.id for job in listed if job.batch_id), reverse=True)
        assert scene.found(f"batch:{batch.id}", state) == members


def test_text_is_literal_and_in_any_letter_case(scene):
    scene.send.enqueue(deep="100 percent, two other words, école")
    for stored, typed in [
        ("Dana@Example.com", "  dana@EXAMPLE.com "),
        ("Привет мир", "пРИВЕТ"),
        ("ÉCOLE [1]^*?", "école [1]^*?"),
        ("Straße", "STRASSE"),
        ("GRÜSSE", "grüße"),
        ("ΟΔΟΣ", "οδος"),
        ("100%_!", "0%_!"),
        ('say "hi"\\now', r'"say \"hi\"\\now"'),
        ("two words", "“TWO WORDS”"),
        ("https://example.com/a?b=1", "https://example.com/a"),
        ("東京タワー", "東京"),
    ]:
        in_args = scene.send.enqueue(deep={"list": [stored]})
        in_error = scene.failed(ErrorInfo("Oops", f"about {stored}"))
        assert scene.found(typed) == ids(in_error, in_args), typed


def test_qualifiers_narrow_a_search(scene):
    customer = scene.send.enqueue(customer={"ID": 42, "tags": ["vip"]}, paid=True, sum=9.5)
    longer = scene.send.enqueue(customer={"id": 420}, other=42)
    report = scene.fail(scene.report.enqueue(42))
    running = scene.send.enqueue()
    scene.start(running, scene.server("Web-2:41"))
    for query, expected in {
        "args.customer.id:42": [customer],
        "ARGS.Customer.Id : 42.0": [customer],
        "args.customer.tags:VIP args.customer.tags.0:vip args.paid:True args.sum:9.50": [customer],
        "args:42": [report, longer, customer],
        "task:REPORT": [report],
        "task:epor": [],
        "epor": [report],
        "Queue: Reports": [report],
        "state:failed state:processing": [running, report],
        "error:valueerror": [report],
        "ValueError: boom": [report],
        "server:web-2": [running],
        "server:web-2:41": [running],
        "server:web": [],
        f"#{longer.id}": [longer],
        f"id:{longer.id} id:{report.id} state:failed": [report],
    }.items():
        assert scene.found(query) == ids(*expected), query
    assert scene.found("state:enqueued", "failed") == []


@only_sqlite
def test_a_name_that_no_job_has_gets_a_note(scene):
    scene.report.enqueue(1)
    assert scene.admin.jobs("failed", "queue:reports").note == ""
    for query, meant in {"queue:reprots": "reports", "task:reprot": "shop.report"}.items():
        assert scene.admin.jobs(query=query).note.endswith(f"Did you mean {meant}?")


def test_the_longest_search_is_answered_in_any_alphabet(scene):
    for text in ("".join(map(chr, range(0x4E00, 0x4E00 + 1990))), "ßé" * 995, "ass" * 660):
        job = scene.send.enqueue(v=text)
        assert scene.found(text) == scene.found(f"args.v:{text}") == [job.id]


def test_value_at_a_path_is_found_however_it_is_stored(scene):
    for stored, typed in [
        (-7, "-7"),
        (70.0, "70"),
        ("1.50", "1.50"),
        (None, "NULL"),
        ([3, 4], "3"),
        ("", '""'),
        (" Two Words ", '"two words"'),
        ('"a\\b"', r'"\"a\\b\""'),
        ("Süß[1]", "SÜSS[1]"),
    ]:
        job = scene.send.enqueue(value=stored)
        assert scene.found(f"args.value:{typed}") == [job.id], typed


@pytest.mark.usefixtures("short_chunks")
@pytest.mark.parametrize("state", ["failed", "all"])
def test_since_and_until_go_by_the_lists_own_time(scene, state):
    jobs = {day: scene.failed(n=1) for day in range(1, 12)}
    for day, job in jobs.items():
        scene.overwrite(job, listed_at=datetime(2020, 3, day, 12, tzinfo=UTC).timestamp())
    recent = scene.failed(n=1)
    for query, expected in {
        "since:2020-03-02 until:2020/3/3": [jobs[3], jobs[2]],
        "args.n:1 since:2020-03-02 until:2020-03-09": [jobs[day] for day in range(9, 1, -1)],
        "since:2020-03-11 12:00": [recent, jobs[11]],
        "until:2020-03-02T13:00+02:00": [jobs[1]],
        "since:1H": [recent],
        "since:2 days ago args.n:1": [recent],
        "since:1h 30m ago": [recent],
        "since:2020-03-11 12:00:00 UTC": [recent, jobs[11]],
        "until:2020-03-02 13:00 +02:00": [jobs[1]],
        "until:2020-03-02 13:00 +2": [jobs[1]],
        "until:2020-03-02 13:00 UTC+2": [jobs[1]],
        "until:2020-03-02 13:00 gmt +0200": [jobs[1]],
        "until:2020-03-02 17:15 +5:30": [jobs[1]],
        "until:2020-03-02 11:00 -2": [jobs[2], jobs[1]],
        "until:2020-03-02 13:00 Z": [jobs[2], jobs[1]],
        'since:"2 days ago" until:today': [recent],
    }.items():
        assert scene.found(query, state) == ids(*expected), query


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("1h 30min", "2027-01-10 22:00"),
        ("1 hour 30 minutes", "2027-01-10 22:00"),
        ("1 hour and 30 minutes ago", "2027-01-10 22:00"),
        ("2027-01-01 9pm", "2027-01-01 21:00"),
        ("2027-01-01 12:30 A.M.", "2027-01-01 00:30"),
        ("2027-01-01 12 pm -5", "2027-01-01 17:00"),
        ("today at 07:00", "2027-01-10 07:00"),
        ("Yesterday  7:00:05.5Z", "2027-01-09 07:00:05.5"),
        ("2027-07-01 08:00 Europe/Berlin", "2027-07-01 06:00"),
        ('"2027-01-01 08:00" america/new_york', "2027-01-01 13:00"),
        ("today Asia/Tokyo", "2027-01-10 15:00"),
        ("2027-01-01 -05:00", "2027-01-01 05:00"),
        ("2027-01-01 UTC", "2027-01-01 00:00"),
    ],
)
def test_a_time_is_read_to_its_end_and_the_words_after_it_stay_text(typed, meant):
    now = datetime(2027, 1, 10, 23, 30, tzinfo=UTC).timestamp()
    for words in ("", "timeout", "POST", "404", "500ms", "at gateway", "cat", "a/b", '"30s"'):
        query = parse(f"since:{typed} {words}", now)
        assert query.since == datetime.fromisoformat(f"{meant}Z").timestamp()
        assert query.texts == words.strip('"').split()


@only_sqlite
def test_a_search_that_finds_nothing_gets_a_hint(scene):
    job = scene.send.enqueue(x=199, to='Dana "D" Lee', tags=["vip"])
    literal = scene.failed(ErrorInfo("Oops", "a=b"))
    pasted, meant = r'x=198, to="Dana \"D\" Lee"', r'args.x:198 args.to:"Dana \"D\" Lee"'
    assert scene.found(pasted.replace("198", "199")) == [job.id]
    for query, note in {
        pasted: f"Did you mean {meant}?",
        "task=send": "Did you mean task:send or args.task:send?",
        'tags=["vip"]': "give its path",
        "-task:report": "-task:report was looked for as text",
    }.items():
        assert note in scene.admin.jobs(query=query).note
        assert note in scene.admin.propose("delete", query).note
    assert scene.found("a=b") == [literal.id]
    assert {scene.admin.jobs(query=each).note for each in ("a=b", '"x=199"', "error:x=1")} == {""}


@only_sqlite
@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("tsak:send", "tsak: is not a qualifier. Did you mean task?"),
        ("task:", "task: needs a value"),
        ("state:done", "must be one of"),
        ("since:lately", "since: takes a time ago"),
        ("since:03/04/2027", "since: takes a time ago"),
        ("until:2027-02-30", "until: takes a time ago"),
        ("since:2027-01-31 14:00 pm", "since: takes a time ago"),
        ("since:2027-01-31 08:00 cet", "in UTC, not local time"),
        ("since:2027-01-31 08:00 MSK", "since: takes a time ago"),
        ("since:2027-01-31 08:00 Europe/Berln", "since: takes a time ago"),
        ("since:today at noon", "since: takes a time ago"),
        ("since:2 days ago at 9pm", "since: takes a time ago"),
        ("since:2027-01-31 14:00 +99", "since: takes a time ago"),
        ("since:2027-01-31 14:00:00 CET", "since: takes a time ago"),
        ("since:2 months ago", "since: takes a time ago"),
        ('state:failed ""', "nothing between the quotes"),
        ("since:1h until:2h", "must be earlier"),
        ('error:"open', "never closed"),
        ("args..id:4", "empty step"),
        ("batch:x", "takes a batch's id"),
        ("batch:0", "takes a batch's id"),
        ("x" * 3000, "the limit is 2,000"),
        ("a " * 21, "the limit is 20"),
        ("a\0b", "without NUL"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_search_says_what_is_wrong_at_once(scene, query, message):
    for call in (scene.admin.search, scene.admin.export, lambda text: scene.admin.jobs(None, text)):
        with pytest.raises(ArgumentError) as refusal:
            call(query)
        assert message in str(refusal.value)


def test_cursor_of_another_list_is_refused(scene):
    scene.send.enqueue_many([{}] * 3)
    for cursor in (scene.admin.jobs(limit=1).next, "nonsense", "WzEwMDAwMDAwMDAwLDEuMCwxXQ"):
        with pytest.raises(ArgumentError, match="cursor"):
            scene.admin.jobs("enqueued", cursor=cursor)


@pytest.mark.usefixtures("short_chunks")
def test_search_out_of_time_says_how_far_it_looked_and_can_go_on(scene):
    jobs = scene.send.enqueue_many([{"to": "needle"}] + [{"to": "hay"}] * 20)
    page = scene.admin.jobs(query="needle", time_limit=0)
    assert (page.items, page.timed_out) == ([], True)
    assert f"at job {jobs[-3].id}" in page.note
    rest = scene.admin.jobs(query="needle", cursor=page.next)
    assert ([job.id for job in rest.items], rest.next) == (ids(jobs[0]), None)


def test_export_has_one_whole_job_on_each_line(scene):
    job = scene.failed(text="line\nbreak" * 500)
    scene.send.enqueue()
    (line,) = scene.admin.export(state="failed")
    exported = json.loads(line)
    assert line.count("\n") == 1
    assert (exported["id"], exported["args"]) == (job.id, {"text": "line\nbreak" * 500})
    assert exported["error"]["traceback"] == BOOM.traceback


@pytest.mark.parametrize("state", ["failed", "retries"])
def test_failures_are_grouped_by_task_and_cause(scene, state):
    odd = ErrorInfo("ValueError", "odd", place='my "odd" file.py:1 in <lambda>')
    retry_in = 600 if state == "retries" else None
    began = scene.admin.now()
    many = [scene.fail(scene.send.enqueue(), BOOM, retry_in) for _ in range(3)]
    two = [scene.fail(scene.send.enqueue(), odd, retry_in) for _ in range(2)]
    one = [scene.fail(scene.report.enqueue(1), BOOM, retry_in)]

    groups = scene.admin.failure_groups(state)
    assert [group.count for group in groups] == [3, 2, 1]
    for group, members in zip(groups, (many, two, one), strict=True):
        assert sorted(scene.found(group.query, state)) == ids(*members)
        assert began <= group.first_seen <= group.last_seen <= scene.admin.now()
    assert groups[0].first_seen < groups[0].last_seen
    assert (groups[0].latest_job_id, groups[0].latest_message) == (many[-1].id, "boom")


def test_suggestions_complete_qualifiers_and_real_values(scene):
    scene.fail(scene.report.enqueue(1))

    def completed(typed):
        return [each.query for each in scene.admin.suggest(typed)]

    assert "task:" in completed("")
    assert completed("boom QUEUE")[:1] == ["boom queue:"]
    assert completed("task:") == ["task:shop.report "]
    assert completed("repo") == ["task:shop.report ", "queue:reports "]
    assert completed("error:val") == ["error:ValueError "]
    assert completed("server:") == ["server:web-1:17 "]
    assert completed("args.cu") == ["args.customer_id:"]
    assert completed('cause:"Value') == ['cause:"ValueError at shop.py:7 in send" ']
