"""The JSON API: a thin face on `Admin`, whose values are its replies."""

from fastapi import APIRouter

from . import jobs, system, tasks

router = APIRouter(generate_unique_id_function=lambda route: route.name)
for part in (jobs, system, tasks):
    router.include_router(part.router)
