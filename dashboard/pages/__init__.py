"""The dashboard's HTML pages: a thin layer over `stoker.admin`."""

from fastapi import APIRouter

from . import actions, batches, job, lists, recurring, system, tasks

router = APIRouter()
# `job` comes before `lists`, so that /jobs/12 is read as an id and not as the name of a list.
for _module in (system, job, lists, actions, recurring, batches, tasks):
    router.include_router(_module.router)
