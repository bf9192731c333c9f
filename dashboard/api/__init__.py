"""The JSON API: a thin layer over `Admin`, whose return values are the responses."""

from fastapi import APIRouter, Depends

from . import jobs, models, system, tasks

router = APIRouter(
    generate_unique_id_function=lambda route: route.name,
    dependencies=[Depends(models.refuse_ignored_parameters)],
)
for _module in (jobs, system, tasks):
    router.include_router(_module.router)
