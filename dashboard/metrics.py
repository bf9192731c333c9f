"""/metrics, for Prometheus."""

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from stoker.admin.metrics import Metrics

from .common.context import AdminDep

router = APIRouter(include_in_schema=False)


@router.get("/metrics")
def metrics(admin: AdminDep) -> Response:
    return Response(generate_latest(Metrics(admin)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
