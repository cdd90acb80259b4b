"""The pages at `/`."""

from fastapi import APIRouter
from fastapi.routing import APIRoute

from . import (
    activity,
    assets,
    champions,
    compare,
    nights,
    operators,
    overview,
    production,
    reference,
    regressions,
    workload,
)

_MODULES = (overview, production, operators, champions, workload, regressions, compare, activity, nights)

PAGES = [
    route.path
    for module in (*_MODULES, reference)
    for route in module.router.routes
    if isinstance(route, APIRoute) and "{" not in route.path
]

router = APIRouter(include_in_schema=False)
for _module in (*_MODULES, reference, assets):
    router.include_router(_module.router)
