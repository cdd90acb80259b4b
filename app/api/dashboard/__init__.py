"""The pages at `/`."""

from fastapi import APIRouter

from . import activity, assets, champions, compare, overview, regressions, workload

router = APIRouter(include_in_schema=False)
for _module in (overview, champions, workload, regressions, compare, activity, assets):
    router.include_router(_module.router)
