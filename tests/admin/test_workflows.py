"""The graph around a job, and how it is laid out."""

import random
from itertools import combinations

import pytest

from stoker import NotFound, current_job
from stoker.admin import workflows
from stoker.dashboard.pages.workflow import draw
from stoker.storage.queries import relatives
from stoker.storage.queries.relatives import Vertex
from stoker.testing import isolated
from tests.support.scene import ids
from tests.support.work import rows_read

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def nodes(app, job):
    return {node.key: node for node in app.admin.workflow(job.id).nodes}


def key(job):
    return f"job-{job.id}"


def causes(app, job):
    return [node.id for node in draw(app.admin.workflow(job.id)).causes]


@on_sqlite
def test_a_job_with_no_relatives_has_no_picture(scene):
    workflow = scene.admin.workflow(scene.send.enqueue().id)
    assert (workflow.nodes, workflow.edges, draw(workflow)) == ([], [], None)
    with pytest.raises(NotFound):
        scene.admin.workflow(2)


def test_a_diamond_is_whole_from_each_of_its_jobs(app, scene):
    top = scene.send.enqueue()
    left, right = scene.send.using(after=top).enqueue_many([{}, {}])
    end = scene.send.using(after=[left, right, left], when="finished").enqueue()
    expected = {(key(top), key(each), "succeeded") for each in (left, right)}
    expected |= {(key(each), key(end), "finished") for each in (left, right)}
    scene.start(top)
    for job in (top, left, end):
        assert {(e.source, e.target, e.when) for e in app.admin.workflow(job.id).edges} == expected
    assert nodes(app, end)[key(left)].note == f"Waits for job {top.id}"
    assert [node.id for node in draw(app.admin.workflow(end.id)).awaited] == [top.id]


def test_large_groups_are_folded_and_their_failures_brought_out(app, scene):
    with app.batch("all") as batch:
        parents = scene.send.using(batch=batch).enqueue_many([{}] * 30)
    job = scene.send.using(after=parents).enqueue()
    children = scene.send.using(after=[job, batch]).enqueue_many([{}] * 20)
    failed = scene.fail(parents[-1])
    scene.maintenance()
    found = nodes(app, job)
    assert causes(app, job) == [failed.id]
    assert found[f"batch-{batch.id}"].counts == {"enqueued": 29, "failed": 1}
    rest = found[f"{key(job)}-parents"]
    assert (rest.name, rest.counts) == ("28 more parents", {"enqueued": 28})
    assert scene.found(rest.query, "failed") == [failed.id]
    for owner in (key(job), f"batch-{batch.id}"):
        rest = found[f"{owner}-children"]
        assert (rest.name, sorted(scene.found(rest.query))) == ("19 more children", ids(*children))
    assert nodes(app, children[-1])[f"{key(job)}-children"].counts == {"awaiting": 18}
    assert scene.found(f"childof:{children[0].id}") == []


def test_a_long_chain_skips_to_the_job_that_holds_it_up(app, scene):
    chain = [scene.succeed(scene.send.enqueue())]
    for _ in range(20):
        chain.append(scene.send.using(after=chain[-1]).enqueue())
    scene.maintenance()
    scene.fail(chain[1])
    workflow = app.admin.workflow(chain[15].id)
    (edge,) = [edge for edge in workflow.edges if edge.kind == "chain"]
    assert (edge.source, edge.target, edge.skipped) == (key(chain[1]), key(chain[12]), 10)
    assert causes(app, chain[15]) == [chain[1].id]
    assert [node.name for node in workflow.nodes if node.state == "folded"] == ["1 child"]


def test_the_rows_read_do_not_grow_with_a_group(app, scene):
    def work(size):
        with app.batch("members") as batch:
            parents = scene.send.using(batch=batch).enqueue_many([{}] * size)
        job = scene.send.using(after=parents).enqueue()
        scene.send.using(after=[job, batch]).enqueue_many([{}] * size)
        with scene.database.read() as tx, rows_read(tx) as counted:
            relatives.examples(tx, [Vertex("job", job.id), Vertex("batch", batch.id)], 20)
            relatives.head_of_chain(tx, job.id)
        return int(counted[0])

    few = work(30)
    assert 0 < work(600) <= few * 1.2


@on_sqlite
def test_a_count_that_was_cut_short_says_so(app, scene, monkeypatch):
    monkeypatch.setattr(workflows, "_COUNTED", 10)
    job = scene.send.enqueue()
    scene.send.using(after=job).enqueue_many([{}] * 30)
    assert nodes(app, job)[f"{key(job)}-children"].name == "10+ more children"


@on_sqlite
def test_nested_fan_outs_lead_to_the_failed_child(app):
    @app.task(retries=0)
    def split(depth: int, bad: bool) -> None:
        assert depth or not bad
        for n in range(8 if depth == 2 else depth):
            calls = [{"depth": depth - 1, "bad": n == 7 or bad}] * (n == 7 or depth == 1)
            current_job().fan_out(f"part {n}", split, [{"depth": 0, "bad": False}, *calls])

    with isolated(app) as jobs:
        top = split.enqueue(2, False)
        jobs.run()
        (leaf,) = app.admin.search("args.depth:0", "failed")
        assert causes(app, top) == causes(app, leaf) == [leaf.id]
        assert nodes(app, top)[f"{key(top)}-fan_outs"].counts == {"succeeded": 7}
        made = app.admin.batches(job_id=top.id).items
        assert [batch.job.id for batch in made] == [top.id] * 8
        assert app.admin.batches(fan_outs=False).items == []


@on_sqlite
def test_a_note_names_the_signal_but_no_secret(app):
    @app.task
    def approve(token: str) -> None:
        current_job().wait_for(f"approval {token}")

    with isolated(app) as jobs:
        job = approve.enqueue("Tr0ub4dor-AND-3")
        child = approve.using(after=job).enqueue("x")
        jobs.run()
        assert nodes(app, child)[key(job)].note.startswith('Waits for signal "approval ')
        assert "tr0ub4dor" not in repr(nodes(app, child)).lower()


@on_sqlite
def test_a_tangle_is_bounded_and_no_boxes_overlap(app, scene):
    chance, made = random.Random(1), [scene.send.enqueue()]
    for n in range(12):
        with app.batch(f"batch {n}") as batch:
            for _ in range(5):
                parents = chance.sample(made, chance.randint(0, min(len(made), 3)))
                made.append(scene.send.using(batch=batch, after=parents or None).enqueue())
        made.append(scene.send.using(after=batch).enqueue())
    for job in made[::9]:
        workflow = app.admin.workflow(job.id)
        assert sum(node.state != "folded" for node in workflow.nodes) <= 41
        if picture := draw(workflow):
            for upper, lower in combinations(picture.boxes, 2):
                assert upper.column != lower.column or upper.y + upper.height < lower.y
