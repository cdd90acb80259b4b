"""Builds the service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from ..core.catalogue import specs
from ..core.target import package_version
from ..jobs.heartbeat import watching
from ..settings import Settings, load_settings
from ..store import open_store
from . import dashboard, description
from .busy import BusyRoute
from .errors import answer_errors
from .freshness import IndexWatch
from .guard import Guard
from .intake import Intake
from .metrics import new_registry
from .observer import Observer
from .routes import (
    bans,
    champions,
    configs,
    demand,
    health,
    jobs,
    metrics,
    models,
    nightly,
    operators,
    pins,
    regressions,
    runs,
    snapshot,
    workers,
)
from .security import Access
from .shared_work import SharedWork

ROUTERS = (
    configs.router,
    snapshot.router,
    champions.router,
    pins.router,
    bans.router,
    runs.router,
    demand.router,
    models.router,
    jobs.router,
    workers.router,
    nightly.router,
    regressions.router,
    operators.router,
    health.router,
    metrics.router,
    description.router,
    dashboard.router,
)


def create_app(settings: Settings | None = None) -> FastAPI:
    """Opens the database at once, so that a fault in it stops the start with a plain error."""
    settings = settings or load_settings()
    specs()  # A plugin that cannot be imported fails here, not in a request.
    access = Access(settings)
    store = open_store(settings=settings, keep_open=False)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with store, watching(store, settings, store.database.check):
            store.served.by_chip()  # Read now, so that no request waits for all of it.
            yield

    app = description.Service(
        title="tiletune",
        summary="Tuned launch configurations for Triton kernels, and the evidence for them.",
        version=package_version("tiletune") or "unknown",
        lifespan=lifespan,
        # FastAPI's pages load their scripts from another host, and its description has fixed examples.
        openapi_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.settings = settings
    app.state.store = store
    app.state.indexes = IndexWatch(store.served)
    app.state.shared = SharedWork()
    app.state.intake = Intake(store.demand)
    app.state.access = access
    app.state.metrics = new_registry(store)
    app.add_middleware(Guard, access=access)
    app.add_middleware(Observer, registry=app.state.metrics)
    answer_errors(app)
    for router in ROUTERS:
        if router.route_class is BusyRoute:
            app.router.routes.extend(router.routes)  # An included route is matched twice per request.
        else:
            app.include_router(router)
    return app
