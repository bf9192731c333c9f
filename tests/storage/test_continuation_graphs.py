"""Random graphs of continuations, while operators act between upkeep's smallest steps."""

import random

import pytest
from sqlalchemy import select

from stoker.storage.queue import batches, continuations
from stoker.storage.schema.queue import jobs

ENDED = ("succeeded", "failed", "deleted")


class Graph:
    def __init__(self, scene, chance):
        self.scene = scene
        self.parents = {}
        with scene.app.batch("graph") as self.batch:
            for _ in range(10):
                after = chance.sample(
                    sorted(self.parents), min(len(self.parents), chance.randint(0, 3))
                )
                when = chance.choice(["succeeded"] * 4 + ["failed", "finished"]) if after else None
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
        return "failed" if state == "awaiting" and self.due(rows, job_id) == "stranded" else None

    def due(self, rows, job_id):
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
                assert row.state == self.due(before, job_id)
        return achieved

    def settle(self):
        assert not all(self.step() for _ in range(300))
        rows = self.rows()
        for job_id, row in rows.items():
            if row.state == "awaiting":
                assert self.due(rows, job_id) == ("stranded" if row.stranded else "awaiting")
        outcomes = {self.outcome(rows, job_id) for job_id in rows}
        expected = "failed" if "failed" in outcomes else "succeeded"
        found = self.scene.admin.batch(self.batch.id).outcome
        assert found == ("unfinished" if None in outcomes else expected)


@pytest.mark.parametrize("seed", range(4))
def test_a_child_moves_only_as_its_parents_stand_and_none_is_forgotten(scene, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(continuations, "_PER_STEP", chance.choice([1, 3, 100]))
    graph = Graph(scene, chance)
    for _ in range(60):
        row = chance.choice([row for row in graph.rows().values() if row.state != "awaiting"])
        if row.state == "enqueued":
            chance.choice([scene.succeed, scene.succeed, scene.fail])(scene.app.job(row.id))
        elif row.state == "failed" and chance.random() < 0.2:
            scene.admin.delete([row.id])
        elif row.state != "succeeded" or chance.random() < 0.2:
            scene.admin.requeue([row.id], state=row.state)
        chance.choice([graph.step, graph.step, graph.settle, lambda: None, lambda: None])()
    graph.settle()
