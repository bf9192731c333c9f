"""The jobs and batches around a job, as a graph."""

from dataclasses import dataclass
from typing import Literal

from stoker.admin.views.jobs import Diagnosis

NodeKind = Literal["job", "batch", "fan_out", "parents", "children", "fan_outs"]
EdgeKind = Literal["after", "fan_out", "member", "chain"]


@dataclass(frozen=True, slots=True)
class WorkflowNode:
    """A job, a batch, a fan-out, or the folded rest of a node's parents, children or fan-outs."""

    #: Such as "job-7", "batch-2" or "job-7-children". Edges name their ends by it.
    key: str
    kind: NodeKind
    #: The job's or the batch's. A folded node has that of the one whose relatives it holds.
    id: int
    #: The job's task, the batch's name, or what is folded.
    name: str
    #: A job's state; a batch's outcome; "removed"; or "folded".
    state: str
    #: In a few words, what it does or waits for, or how it ended.
    note: str = ""
    #: Whether somebody should look at it.
    is_problem: bool = False
    diagnosis: Diagnosis | None = None
    #: By state: all the jobs of a batch, or what is folded.
    counts: dict[str, int] | None = None
    #: The search that finds the jobs that `counts` counts.
    query: str | None = None


@dataclass(frozen=True, slots=True)
class WorkflowEdge:
    """It leads from a parent to its continuation ("after"), from a job to its fan-out, from a batch
    to a "member", or along a "chain" of continuations that are left out.
    """

    source: str
    target: str
    kind: EdgeKind
    #: How the parent must end for the continuation to run.
    when: str | None = None
    #: How many jobs a chain leaves out.
    skipped: int = 0


@dataclass(frozen=True, slots=True)
class Workflow:
    """Both lists are empty for a job with no relatives. Otherwise the job is the first node."""

    job_id: int
    nodes: list[WorkflowNode]
    edges: list[WorkflowEdge]
