"""The REST API's reference: Swagger UI from our own server. FastAPI's page would need the internet."""

from fastapi import APIRouter, Request, Response

from .rendering import PageRoute, render
from .state import State

router = APIRouter(route_class=PageRoute)


@router.get("/docs")
def reference_page(request: Request) -> Response:
    State.of(request)
    return render("reference.html")
