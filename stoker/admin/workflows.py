"""A job's workflow: its relatives for a few levels in every direction, with large groups folded."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import cast

from stoker.admin import batches
from stoker.admin.context import Context, checked_id, not_found
from stoker.admin.diagnosis.jobs import diagnose
from stoker.admin.diagnosis.waits import from_now
from stoker.admin.jobs.summaries import current_steps, listed
from stoker.admin.search.parser import build_query
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.batches import BatchInfo
from stoker.admin.views.jobs import Code, Diagnosis
from stoker.admin.views.workflows import EdgeKind, NodeKind, Workflow, WorkflowEdge, WorkflowNode
from stoker.storage.queries import job_rows, relatives
from stoker.storage.queries.job_rows import JobRow
from stoker.storage.queries.relatives import REMOVED, Example, Relation, Vertex
from stoker.storage.transaction import Transaction
from stoker.values.states import State
from stoker.values.text import trim

_LEVELS = 3
_MOST_NODES = 40
#: How many are brought out of a group that is too large to show whole.
_BROUGHT_OUT = 3
#: How many relatives of one relation are counted. The nodes that are read together share this.
_COUNTED = 10_000
_LONGEST_NOTE = 200

_URGENCY = ("failed", "unfinished", "processing", "scheduled", "awaiting", "enqueued", "deleted")
_WAITING = {"awaiting", "enqueued"}
#: The kind of each relation's edges, and whether they lead to the relative.
_EDGES: dict[Relation, tuple[EdgeKind, bool]] = {
    "parents": ("after", False),
    "children": ("after", True),
    "maker": ("fan_out", False),
    "fan_outs": ("fan_out", True),
    "batch": ("member", False),
    "members": ("member", True),
}
_FOLDED = {
    "parents": ("parent", "parents"),
    "children": ("child", "children"),
    "fan_outs": ("fan-out", "fan-outs"),
}


def workflow(context: Context, job_id: int) -> Workflow:
    with take_snapshot(context) as snapshot:
        tx = snapshot.tx
        if not (seen := job_rows.states_and_runs(tx, [checked_id(job_id, "job")])):
            raise not_found("job", job_id)
        walk = _Walk(tx, Vertex("job", job_id), seen[job_id][0])
        if not walk.edges:
            return Workflow(job_id, [], [])
        folded = list(walk.fold())
        ids = {kind: [v.id for v in walk.levels if v.kind == kind] for kind in ("job", "batch")}
        found = list(_job_nodes(snapshot, listed(snapshot, ids["job"])))
        found += map(_batch_node, batches.by_id(tx, ids["batch"]))
    by_key = {node.key: node for node in found}
    nodes = [by_key.get(_key(vertex)) or _removed_node(vertex) for vertex in walk.levels]
    return Workflow(job_id, nodes + folded, list(walk.edges.values()))


class _Walk:
    """Collects the nearest relatives first, until there are enough."""

    def __init__(self, tx: Transaction, start: Vertex, state: str) -> None:
        self._tx = tx
        self.levels = {start: 0}
        self.edges: dict[tuple[str, str], WorkflowEdge] = {}
        self._states = {start: state}
        #: The examples of each group that may have to be folded, and how far it was counted.
        self._groups: dict[tuple[Vertex, Relation], tuple[list[Example], int]] = {}
        read = 0
        while unread := list(self.levels)[read:]:
            read, most = len(self.levels), _COUNTED // len(unread) + 1
            for vertex, examples in zip(unread, relatives.examples(tx, unread, most), strict=True):
                self._states |= {each.vertex: each.state for each in examples}
                for relation, group in groupby(examples, lambda each: each.relation):
                    self._add(vertex, relation, list(group), most)

    def _add(self, vertex: Vertex, relation: Relation, group: list[Example], most: int) -> None:
        if relation in _FOLDED:
            self._groups[vertex, relation] = group, most
        # A batch is on the level of its jobs.
        level = self.levels[vertex] + (_EDGES[relation][0] != "member")
        for each in _chosen(group):
            if level <= _LEVELS and len(self.levels) < _MOST_NODES:
                self.levels.setdefault(each.vertex, level)
        for each in group:
            if each.vertex in self.levels:
                self._join(vertex, relation, _key(each.vertex), each.condition)

    def _join(self, vertex: Vertex, relation: Relation, other: str, when: str | None) -> None:
        ends = _ends(vertex, relation, other)
        self.edges[ends] = WorkflowEdge(*ends, _EDGES[relation][0], when)

    def fold(self) -> Iterator[WorkflowNode]:
        """Give a node for the rest of each group, and add its edge."""
        may_follow = True
        for (vertex, relation), (group, most) in self._groups.items():
            counts = Counter({each.state: each.total for each in group})
            total = counts.total()
            shown = [
                self._states[other]
                for other in self.levels
                if (edge := self.edges.get(_ends(vertex, relation, _key(other))))
                and edge.kind == _EDGES[relation][0]
            ]
            counts -= Counter(shown)
            is_held_up = relation == "parents" and self._states.get(vertex) == State.AWAITING
            if may_follow and is_held_up and not shown:
                may_follow = False
                if self._follow_chain(vertex) and total == 1:
                    continue
            if rest := counts.total():
                key, noun = f"{_key(vertex)}-{relation}", _FOLDED[relation][rest > 1]
                name = f"{rest:,}{'+' * (total >= most)} {'more ' * bool(shown)}{noun}"
                when = group[0].condition if relation == "parents" else None
                self._join(vertex, relation, key, when)
                yield WorkflowNode(
                    key,
                    cast(NodeKind, relation),
                    vertex.id,
                    name,
                    "folded",
                    counts=dict(counts),
                    query=_query(vertex, relation),
                )

    def _follow_chain(self, vertex: Vertex) -> bool:
        """Add the job at the head of a long chain, which is the one that the others wait for."""
        head_id, levels = relatives.head_of_chain(self._tx, vertex.id)
        head = Vertex("job", head_id)
        if levels < 2 or head in self.levels:
            return False
        self.levels[head] = _LEVELS + levels
        ends = _key(head), _key(vertex)
        self.edges[ends] = WorkflowEdge(*ends, "chain", skipped=levels - 1)
        return True


def _chosen(group: list[Example]) -> list[Example]:
    """All of a small group. Of a large one, some in each state that may be holding things up."""
    if len(group) < relatives.EXAMPLES:
        return group
    # One job is enough to show why a whole crowd waits.
    crowds = {each.state for each in group if each.total >= relatives.EXAMPLES} & _WAITING
    urgent = [each for each in group if each.state in _URGENCY]
    urgent = [each for each in urgent if each.place == 1 or each.state not in crowds]
    urgent.sort(key=lambda each: (each.place, _URGENCY.index(each.state)))
    # If all is well, one still shows what the group's jobs are and where they lead.
    return urgent[:_BROUGHT_OUT] or group[:1]


def _key(vertex: Vertex) -> str:
    return f"{vertex.kind}-{vertex.id}"


def _ends(vertex: Vertex, relation: Relation, other: str) -> tuple[str, str]:
    return (_key(vertex), other) if _EDGES[relation][1] else (other, _key(vertex))


def _query(vertex: Vertex, relation: Relation) -> str | None:
    if relation == "fan_outs":
        return None
    qualifier = "parentof" if relation == "parents" else "childof"
    return f"{qualifier}:{vertex.id if vertex.kind == 'job' else _key(vertex)}"


def _removed_node(vertex: Vertex) -> WorkflowNode:
    return WorkflowNode(_key(vertex), vertex.kind, vertex.id, "", REMOVED, "No longer kept")


def _batch_node(batch: BatchInfo) -> WorkflowNode:
    counts = batch.counts | {REMOVED: batch.size - sum(batch.counts.values())}
    return WorkflowNode(
        _key(Vertex("batch", batch.id)),
        "fan_out" if batch.job else "batch",
        batch.id,
        batch.name,
        batch.outcome,
        f"{batch.finished:,} of {batch.size:,} finished",
        is_problem=batch.outcome == "failed" or counts[State.FAILED] > 0,
        counts={state: jobs for state, jobs in counts.items() if jobs > 0},
        query=build_query(batch=batch.id),
    )


def _job_nodes(snapshot: Snapshot, rows: list[JobRow]) -> Iterator[WorkflowNode]:
    diagnoses = diagnose(snapshot, rows)
    steps = current_steps(snapshot, rows)
    for row in rows:
        diagnosis, step = diagnoses.get(row.id), steps.get(row.id, "")
        yield WorkflowNode(
            _key(Vertex("job", row.id)),
            "job",
            row.id,
            row.task,
            row.state,
            trim(_note(snapshot, row, diagnosis, step), _LONGEST_NOTE),
            is_problem=diagnosis.is_problem if diagnosis else row.state == State.FAILED,
            diagnosis=diagnosis,
        )


def _note(snapshot: Snapshot, row: JobRow, diagnosis: Diagnosis | None, step: str) -> str:
    if row.state == State.FAILED and row.error_type:
        return f"Failed: {row.error_type.rpartition('.')[2]}"
    if diagnosis is None:
        return row.state.capitalize()
    due = from_now(snapshot, row.due_at)
    parent = diagnosis.links[0].label.lower() if diagnosis.links else "its parents"
    notes = {
        Code.RUNNING: f'Running "{step}"' if step else "Running",
        Code.SCHEDULED: f"Due {due}",
        Code.RETRYING: f"Retries {due}",
        Code.SLEEPING: f"Wakes {due}",
        Code.SNOOZED: f"Wakes {due}",
        Code.AWAITING: f"Waits for {parent}",
        Code.AWAITING_SIGNAL: f'Waits for signal "{step}"',
        Code.AWAITING_CHILDREN: f'Waits for "{step}"',
    }
    return notes.get(diagnosis.code) or diagnosis.code.replace("_", " ").capitalize()
