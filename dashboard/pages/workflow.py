"""Laying out the picture of a workflow, in columns from left to right. Lengths are in pixels."""

from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from stoker.admin.views.jobs import Code
from stoker.admin.views.workflows import Workflow, WorkflowEdge, WorkflowNode
from stoker.values.states import FINISHED, When

# These match workflow.css.
_ROW, _COUNT, _BAR, _FOLDED_TITLE = 48, 20, 14, 30
_SPACING, _MARGIN, _GAP, _LABEL = 16, 20, 42, 52
_CONDITIONS: dict[str | None, str] = {When.FAILED: "if failed", When.FINISHED: "if finished"}


@dataclass(eq=False)
class Box:
    """A node, with the members that are drawn inside it. With no node, a gap for a long edge."""

    node: WorkflowNode | None = None
    members: list[WorkflowNode] = field(default_factory=list)
    column: int = 0
    x: int = 0
    y: int = 0
    sources: list["Port"] = field(default_factory=list)
    targets: list["Port"] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        """The counts to list, which are none if every member is in sight."""
        counts = (self.node and self.node.counts) or {}
        return counts if sum(counts.values()) > len(self.members) else {}

    @property
    def height(self) -> int:
        if self.node is None:
            return 0
        if self.node.counts is None:
            return _ROW
        head = _FOLDED_TITLE if self.node.state == "folded" else _ROW + _BAR
        return head + _COUNT * len(self.counts) + 6 * bool(self.counts) + _ROW * len(self.members)


class Port(NamedTuple):
    """Where edges meet a box, measured from its top."""

    box: Box
    offset: int = 0

    @property
    def y(self) -> int:
        return self.box.y + self.offset


class Line(NamedTuple):
    edge: WorkflowEdge
    path: str
    label: str
    end: Port
    passes_on_a_problem: bool


class Picture(NamedTuple):
    boxes: list[Box]
    lines: list[Line]
    this_job: Port
    box_width: int
    width: int
    height: int
    #: The jobs with a problem of their own, rather than one that a relative has caused.
    causes: list[WorkflowNode]
    #: The jobs that this one waits for in the end, directly or through others.
    awaited: list[WorkflowNode]


def draw(workflow: Workflow) -> Picture | None:
    if not workflow.edges:
        return None
    nodes = {node.key: node for node in workflow.nodes}
    ports, edges = _ports(workflow)
    boxes = list(dict.fromkeys(port.box for port in ports.values()))
    _set_columns(boxes, [(ports[edge.source].box, ports[edge.target].box) for edge in edges])
    routes = [_route(ports[edge.source], ports[edge.target]) for edge in edges]
    placed = boxes + [port.box for route in routes for port in route[1:-1]]
    _set_heights(placed)

    columns = range(max(box.column for box in boxes) + 1)
    width = 256 if len(columns) < 4 else 212
    labelled = {ports[edge.target].box.column for edge in edges if _label(edge)}
    gaps = (_GAP + _LABEL * (column in labelled) for column in columns[1:])
    lefts = list(accumulate((width + gap for gap in gaps), initial=_MARGIN))
    for box in placed:
        box.x = lefts[box.column]
    lines = [
        Line(edge, _path(route, width), _label(edge), route[-1], _passes_on_a_problem(edge, nodes))
        for edge, route in zip(edges, routes, strict=True)
    ]
    this = workflow.nodes[0]
    return Picture(
        sorted(boxes, key=lambda box: (box.column, box.y)),
        lines,
        ports[this.key],
        width,
        lefts[-1] + width + _MARGIN,
        max(box.y + box.height for box in placed) + _MARGIN,
        _causes(workflow, nodes),
        _awaited(workflow, nodes),
    )


def _ports(workflow: Workflow) -> tuple[dict[str, Port], list[WorkflowEdge]]:
    """Put members inside their batches. Give each node's port, and the edges that remain."""
    # A member with parents stands apart, since a parent may be in the same batch.
    apart = {edge.target for edge in workflow.edges if edge.kind != "member"}
    inside = {edge.target: edge.source for edge in workflow.edges if edge.target not in apart}
    # In the order of ids, so that a workflow looks alike from each of its jobs.
    nodes = sorted(workflow.nodes, key=lambda node: (node.state == "folded", node.kind, node.id))
    ports = {}
    for node in nodes:
        if node.key not in inside:
            box = Box(node, [each for each in nodes if inside.get(each.key) == node.key])
            ports[node.key] = Port(box, _ROW // 2)
            for rows, member in enumerate(reversed(box.members)):
                ports[member.key] = Port(box, box.height - rows * _ROW - _ROW // 2)
    return ports, [edge for edge in workflow.edges if edge.target not in inside]


def _set_columns(boxes: list[Box], links: list[tuple[Box, Box]]) -> None:
    before = {box: [source for source, target in links if target is box] for box in boxes}
    for box in TopologicalSorter(before).static_order():
        box.column = max((source.column + 1 for source in before[box]), default=0)
    for box in boxes:
        if not before[box]:
            box.column = min((to.column - 1 for source, to in links if source is box), default=0)


def _route(source: Port, target: Port) -> list[Port]:
    """Reserve a gap in each column that the edge crosses, so that it runs behind no box."""
    gaps = (Port(Box(column=each)) for each in range(source.box.column + 1, target.box.column))
    route = [source, *gaps, target]
    for left, right in pairwise(route):
        left.box.targets.append(right)
        right.box.sources.append(left)
    return route


def _set_heights(boxes: list[Box]) -> None:
    """Put each box level with its first neighbour, or else as near below as there is room."""

    def wanted(box: Box) -> list[int]:
        offset = _ROW // 2 if box.node else 0
        return [port.y - offset for port in box.sources or box.targets] or [0]

    # A box with nothing to its left follows those to its right, which the first pass has placed.
    for column in 2 * sorted({box.column for box in boxes}):
        free = _MARGIN
        own = (box for box in boxes if box.column == column)
        for box in sorted(own, key=lambda box: fmean(wanted(box))):
            box.y = max(free, min(wanted(box)))
            free = box.y + box.height + _SPACING
    unused = min(box.y for box in boxes) - _MARGIN
    for box in boxes:
        box.y -= unused


def _path(route: list[Port], width: int) -> str:
    path = f"M{route[0].box.x + width} {route[0].y}"
    for left, right in pairwise(route):
        start = left.box.x + width
        path += f"H{start}C{start + 22} {left.y} {start + 12} {right.y} {start + 34} {right.y}"
    return f"{path}H{route[-1].box.x - 2}"


def _label(edge: WorkflowEdge) -> str:
    if edge.kind == "chain":
        return f"{edge.skipped:,} more"
    return "includes" if edge.kind == "member" else _CONDITIONS.get(edge.when, "")


def _passes_on_a_problem(edge: WorkflowEdge, nodes: dict[str, WorkflowNode]) -> bool:
    source, target = nodes[edge.source], nodes[edge.target]
    if edge.kind == "fan_out":
        return target.is_problem
    return edge.kind != "member" and source.is_problem and _has_failed_parent(target)


def _has_failed_parent(node: WorkflowNode) -> bool:
    return node.diagnosis is not None and node.diagnosis.code is Code.PARENT_FAILED


def _causes(workflow: Workflow, nodes: dict[str, WorkflowNode]) -> list[WorkflowNode]:
    problems = [node for node in workflow.nodes if node.is_problem and node.kind == "job"]
    fan_outs = (edge for edge in workflow.edges if edge.kind == "fan_out")
    makers = {edge.source for edge in fan_outs if nodes[edge.target].is_problem}
    own = [node for node in problems if node.key not in makers and not _has_failed_parent(node)]
    return own or problems


def _awaited(workflow: Workflow, nodes: dict[str, WorkflowNode]) -> list[WorkflowNode]:
    # A continuation waits for what leads to it. A job or a batch waits for what it leads to.
    waits = [
        (edge.target, edge.source)
        if edge.kind in ("after", "chain")
        else (edge.source, edge.target)
        for edge in workflow.edges
    ]
    waits = [pair for pair in waits if all(nodes[key].state not in FINISHED for key in pair)]
    reached = [workflow.nodes[0].key]
    for key in reached:
        reached += [other for waiter, other in waits if waiter == key and other not in reached]
    waiters = {waiter for waiter, _ in waits}
    return [nodes[key] for key in reached[1:] if key not in waiters and nodes[key].diagnosis]
