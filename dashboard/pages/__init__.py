"""The dashboard's HTML pages: a thin layer over `stoker.admin`."""

from fastapi import APIRouter

from . import (
    actions,
    alerts,
    audit,
    batches,
    job,
    lists,
    overview,
    recurring,
    run_form,
    servers,
    steps,
    tasks,
)

router = APIRouter()
# `job` comes before `lists`, so that /jobs/12 is read as an id and not as the name of a list.
for _module in (
    overview,
    job,
    steps,
    lists,
    actions,
    servers,
    recurring,
    batches,
    tasks,
    run_form,
    alerts,
    audit,
):
    router.include_router(_module.router)
