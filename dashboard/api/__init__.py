"""The JSON API: a thin layer over `Admin`, whose return values are the responses."""

from fastapi import APIRouter, Depends

from stoker.admin.facade import lazy

from . import actions, alerts, audit, batches, enqueuing, jobs, models, overview, servers, tasks

lazy.load_all()

router = APIRouter(
    generate_unique_id_function=lambda route: route.name,
    dependencies=[Depends(models.refuse_ignored_parameters)],
)
# `enqueuing` comes first, so that a path which it matches never leads to another route.
for _module in (enqueuing, jobs, actions, overview, servers, batches, tasks, alerts, audit):
    router.include_router(_module.router)
