"""Searches as people type them, and what a bulk action takes of them."""

import pytest

from stoker.error_info import ErrorInfo
from stoker.errors import ArgumentError
from tests.support.parts import split_failures
from tests.support.scene import ids

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_a_number_finds_that_job_first_and_then_the_jobs_that_contain_it(scene):
    first, other = scene.send.enqueue(to="dana"), scene.send.enqueue(to="lee")
    both = [scene.send.enqueue(order=first.id) for _ in range(3)][::-1]
    assert scene.found("1") == scene.found("1 task:send") == ids(first, *both)
    assert scene.found("#1") == scene.found("job 1") == scene.found("Job #1") == ids(first)
    assert scene.found('"1"') == scene.found("order #1") == ids(*both)
    assert scene.found("dana #1") == ids(first)
    assert scene.found("send #1 #2") == scene.found("#1 #2") == ids(other, first)
    assert scene.found("1", "failed") == []
    page = scene.admin.jobs(query="1", limit=1)
    rest = scene.admin.jobs(query="1", cursor=page.next)
    assert ids(*page.items, *rest.items) == ids(first, *both)
    scene.overwrite(first, args='{"order":1}')
    assert scene.found("1") == ids(first, *both)


@only_sqlite
def test_a_bulk_action_gives_a_number_one_meaning_and_says_which(scene):
    scene.send.enqueue()
    scene.send.enqueue_many([{"order": 1, "n": 777}] * 3)
    for query, (total, note) in {
        "1": (1, "This takes only job 1."),
        '"1"': (3, ""),
        "777": (3, ""),
        "order #777": (0, "This takes only job 777."),
        "1 task:send": (3, "This takes 1 as text."),
    }.items():
        proposed = scene.admin.propose("delete", query)
        assert (proposed.total, proposed.note[: len(note) or None]) == (total, note), query
        as_listed = scene.admin.propose("delete", query, as_listed=True)
        assert as_listed.total == len(scene.found(query)), query


def test_a_name_with_a_value_finds_that_argument(scene):
    top = scene.send.enqueue(order_id=48213, customer_name="Dana Lee")
    nested = scene.send.enqueue(payload={"lines": [{"Order_ID": "48213"}]})
    in_text = scene.send.enqueue(lock="order_id:48213")
    in_error = scene.failed(ErrorInfo("Oops", "bad row {'order_id': 48213}"))
    scene.send.enqueue(order_id=482130, invoice_id=7)
    plain = scene.send.enqueue(order=5150)
    for query in ("order_id:48213", "ORDER_ID=48213,", 'order_id="48213"'):
        assert scene.found(query) == ids(in_error, in_text, nested, top), query
    for query, expected in {
        'customer_name:"dana lee"': [top],
        "lines.order_id:48213": [nested],
        "order_id: 48213 dana": [top],
        '"order_id": 48213 dana': [top],
        "order:5150": [plain],
        "invoice_id:48213": [],
    }.items():
        assert scene.found(query) == ids(*expected), query


@only_sqlite
def test_a_pair_cannot_find_a_secret(scene):
    scene.failed(ErrorInfo("Oops", "db_password=hunter22"), db_password="hunter22")
    assert scene.found("db_password:hunter22") == scene.found("db_password=hunter22") == []


@only_sqlite
def test_a_mistyped_qualifier_is_refused_even_if_a_parameter_has_its_name(scene):
    @scene.app.task
    def notify(status: str, colour: str): ...

    job = notify.enqueue("paid", "red")
    scene.server()
    assert scene.found("status:paid") == scene.found("Colour:RED") == [job.id]
    for query in ("stat:failed", "status:failed", "bach:7", "shade:red", "job:1", "part:7"):
        with pytest.raises(ArgumentError, match="or an argument"):
            scene.admin.propose("delete", query)


def test_a_line_of_code_finds_the_errors_that_came_through_it(scene):
    def failed(line):
        traceback = (
            '  File "/srv/tasks.py", line 8, in sync\n    pull()\n'
            f'  File "/srv/myapp.py", line {line}, in pull\n    raise KeyError\n'
        )
        return scene.failed(ErrorInfo("KeyError", "'x'", traceback, f"myapp.py:{line} in pull"))

    near, far = failed(25), failed(250)
    for query, expected in {
        "myapp.py:25": [near],
        "(myapp.py:25):": [near],
        "error:MyApp.py:250": [far],
        "KeyError at myapp.py:25 in pull": [near],
        '"KeyError at myapp.py:25 in pull"': [near],
        "/srv/tasks.py:8": [far, near],
        'File "/srv/myapp.py", line 25, in pull': [near],
        "myapp.py": [far, near],
        "myapp.py:2": [],
        "srv": [],
    }.items():
        assert scene.found(query) == ids(*expected), query


@only_sqlite
def test_a_search_that_cannot_match_says_why(scene):
    scene.report.enqueue(48213)
    for (state, query), note in {
        ("all", "#48213"): "leave out the #",
        ("all", "order#48213"): "search for that number alone",
        ("all", "order id:48213"): "search for that number alone",
        ("all", "reports"): "Did you mean queue:reports?",
        ("all", "Failed"): "Did you mean state:failed?",
        ("all", "args.id:7"): "To look at any depth, write id=7.",
        ("all", "482*"): "no wildcards",
        ("failed", "state:enqueued"): "only at failed jobs",
    }.items():
        assert note in scene.admin.jobs(state, query).note


def test_every_list_can_be_read_in_either_order(scene):
    with scene.app.batch("three") as batch:
        scene.send.using(batch=batch).enqueue_many([{}] * 3)
    for n in range(3):
        scene.report.using(priority=n).enqueue(1)
        scene.failed()
        scene.fail(scene.send.enqueue(), retry_in=600 - n)
    split_failures(scene)
    (part,) = scene.admin.failure_groups()[0].parts
    for state, query, usual in [
        ("all", "", "desc"),
        ("all", f"batch:{batch.id}", "desc"),
        ("enqueued", "", "asc"),
        ("retries", "", "asc"),
        ("failed", "since:1h boom", "desc"),
        ("failed", "task:send", "desc"),
        ("failed", part.query, "desc"),
    ]:
        expected, opposite = scene.found(query, state), "asc" if usual == "desc" else "DESC "
        assert ids(*scene.admin.search(query, state, order=usual)) == expected
        first = scene.admin.jobs(state, query, limit=2, order=opposite)
        rest = scene.admin.jobs(state, query, cursor=first.next, order=opposite)
        assert ids(*first.items, *rest.items) == expected[::-1], (state, query)
    with pytest.raises(ArgumentError, match="order must be asc or desc"):
        scene.admin.jobs(order="up")
