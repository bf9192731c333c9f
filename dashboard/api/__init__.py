"""The JSON API: a thin face on `Admin`, whose values are its replies."""

from fastapi import APIRouter, Depends

from . import jobs, parameters, system, tasks

router = APIRouter(
    generate_unique_id_function=lambda route: route.name,
    dependencies=[Depends(parameters.refuse_ignored)],
)
for part in (jobs, system, tasks):
    router.include_router(part.router)
