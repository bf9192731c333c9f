"""Random graphs of continuations, with operators' actions between single steps of maintenance."""

import random

import pytest
from sqlalchemy import select

from stoker.storage.queue import batches, continuations
from stoker.storage.schema.queue import jobs

pytestmark = pytest.mark.slow

ENDED = ("succeeded", "failed", "deleted")


class Graph:
    def __init__(self, scene, rng):
        self.scene = scene
        self.parents = {}
        with scene.app.batch("graph") as self.batch:
            for _ in range(10):
                after = rng.sample(sorted(self.parents), min(len(self.parents), rng.randint(0, 3)))
                when = rng.choice(["succeeded"] * 4 + ["failed", "finished"]) if after else None
                job = scene.send.using(batch=self.batch, after=after or None, when=when).enqueue()
                self.parents[job.id] = (after, when)

    def rows(self):
        with self.scene.database.read() as tx:
            mine = select(jobs).where(jobs.c.batch_id == self.batch.id)
            return {row.id: row for row in tx.execute(mine)}

    def outcome(self, rows, job_id):
        if rows[job_id].unneeded:
            return "unneeded"
        if (state := rows[job_id].state) in ENDED:
            return "succeeded" if state == "succeeded" else "failed"
        return (
            "failed"
            if state == "awaiting" and self.expected_state(rows, job_id) == "stranded"
            else None
        )

    def expected_state(self, rows, job_id):
        after, when = self.parents[job_id]
        outcomes = {self.outcome(rows, parent) for parent in after}
        if None in outcomes:
            return "awaiting"
        if when == "succeeded" and "failed" in outcomes:
            return "stranded"
        return "enqueued" if when == "finished" or when in outcomes else "deleted"

    def step(self):
        before = self.rows()
        with self.scene.writing() as tx:
            achieved = batches.close_finished(tx) | continuations.advance(tx)
        for job_id, row in self.rows().items():
            if before[job_id].state == "awaiting" != row.state:
                assert row.state == self.expected_state(before, job_id)
        return achieved

    def settle(self):
        assert not all(self.step() for _ in range(300))
        rows = self.rows()
        for job_id, row in rows.items():
            if row.state == "awaiting":
                assert self.expected_state(rows, job_id) == (
                    "stranded" if row.stranded else "awaiting"
                )
        outcomes = {self.outcome(rows, job_id) for job_id in rows}
        expected = "failed" if "failed" in outcomes else "succeeded"
        found = self.scene.admin.batch(self.batch.id).outcome
        assert found == ("unfinished" if None in outcomes else expected)


@pytest.mark.parametrize("seed", range(4))
def test_each_child_follows_its_parents_outcomes_and_none_is_left_waiting(scene, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(continuations, "_PER_STEP", rng.choice([1, 3, 100]))
    graph = Graph(scene, rng)
    for _ in range(60):
        row = rng.choice([row for row in graph.rows().values() if row.state != "awaiting"])
        if row.state == "enqueued":
            rng.choice([scene.succeed, scene.succeed, scene.fail])(scene.app.job(row.id))
        elif row.state == "failed" and rng.random() < 0.2:
            scene.admin.delete([row.id])
        elif row.state != "succeeded" or rng.random() < 0.2:
            scene.admin.requeue([row.id], state=row.state)
        rng.choice([graph.step, graph.step, graph.settle, lambda: None, lambda: None])()
    graph.settle()
