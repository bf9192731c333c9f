"""The overview, queues, servers, batches, alerts and the audit log."""

from typing import Annotated

from fastapi import APIRouter, Query

from stoker.admin.alerts.listing import AlertPage, Alerts, TrialResult
from stoker.admin.context import MAX_PAGE_SIZE, PAGE_SIZE
from stoker.admin.views import system as views
from stoker.admin.views.jobs import Operation

from ..common.context import AdminDep
from .models import Changed, Cursor, Limit, PeriodName, QueueChanged

router = APIRouter()


@router.get("/overview", tags=["overview"])
def read_overview(admin: AdminDep) -> views.Headline:
    return admin.headline()


@router.get("/attention", tags=["overview"])
def list_problems(admin: AdminDep) -> list[views.Problem]:
    """Everything that is wrong now, the most urgent first."""
    return admin.attention()


@router.get("/chart", tags=["overview"])
def read_chart(
    admin: AdminDep,
    period: PeriodName = views.Period.HOUR,
    queue: str | None = None,
    task: str | None = None,
) -> views.Chart:
    return admin.chart(period, queue=queue, task=task)


@router.get("/queues", tags=["queues"])
def list_queues(admin: AdminDep) -> list[views.QueueInfo]:
    return admin.queues()


@router.post("/queues/{name:path}/pause", tags=["queues"])
def pause_queue(admin: AdminDep, name: str) -> QueueChanged:
    return QueueChanged(changed=admin.pause_queue(name), note=admin.queue_doubt(name))


@router.post("/queues/{name:path}/resume", tags=["queues"])
def resume_queue(admin: AdminDep, name: str) -> QueueChanged:
    changed = admin.resume_queue(name)
    return QueueChanged(changed=changed, note="" if changed else admin.queue_doubt(name))


@router.get("/servers", tags=["servers"])
def list_servers(
    admin: AdminDep, gone: Annotated[int, Query(ge=0, le=MAX_PAGE_SIZE)] = 20
) -> list[views.ServerInfo]:
    """Alive and silent servers, then the last few that are gone."""
    return admin.servers(gone=gone)


@router.post("/servers/{server_id}/quiet", tags=["servers"])
def quiet_server(admin: AdminDep, server_id: int) -> Changed:
    """Have the server finish its running jobs and claim no more."""
    return Changed(changed=admin.quiet_server(server_id))


@router.post("/servers/{server_id}/resume", tags=["servers"])
def resume_server(admin: AdminDep, server_id: int) -> Changed:
    return Changed(changed=admin.resume_server(server_id))


@router.post("/servers/{server_id}/stop", tags=["servers"])
def stop_server(admin: AdminDep, server_id: int) -> Changed:
    return Changed(changed=admin.stop_server(server_id))


@router.get("/batches", tags=["batches"])
def list_batches(
    admin: AdminDep, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> views.BatchPage:
    return admin.batches(cursor=cursor, limit=limit)


@router.get("/batches/{batch_id}", tags=["batches"])
def read_batch(admin: AdminDep, batch_id: int) -> views.BatchInfo:
    return admin.batch(batch_id)


@router.post("/batches/{batch_id}/requeue-failed", tags=["batches"])
def propose_requeue_failed(admin: AdminDep, batch_id: int) -> Operation:
    """Returns an operation, which changes nothing until it is confirmed."""
    return admin.propose_requeue_failed(batch_id)


@router.post("/batches/{batch_id}/delete-rest", tags=["batches"])
def propose_delete_rest(admin: AdminDep, batch_id: int) -> Operation:
    """Returns an operation, which changes nothing until it is confirmed."""
    return admin.propose_delete_rest(batch_id)


@router.get("/alerts", tags=["alerts"])
def list_alerts(admin: AdminDep, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> AlertPage:
    """Every open alert, a page of past ones, and how delivery to each channel is going."""
    return Alerts(admin).page(cursor=cursor, limit=limit)


@router.post("/alerts/test", tags=["alerts"])
def send_test_alert(admin: AdminDep) -> list[TrialResult]:
    """Send a test message to each alert URL."""
    return Alerts(admin).send_test()


@router.get("/audit", tags=["audit"])
def list_audit(admin: AdminDep, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> views.AuditPage:
    return admin.audit(cursor=cursor, limit=limit)
