"""The dashboard's HTML pages: a thin layer over `stoker.admin`."""

from fastapi import APIRouter

from . import actions, alerts, batches, job, lists, overview, queues, recurring, servers, tasks

router = APIRouter()
# `job` comes before `lists`, so that /jobs/12 is read as an id and not as the name of a list.
for _module in (overview, job, lists, actions, queues, servers, recurring, batches, tasks, alerts):
    router.include_router(_module.router)
