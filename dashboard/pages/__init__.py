"""The dashboard's HTML pages: a thin face on `stoker.admin`."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
