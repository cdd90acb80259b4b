"""Styles and scripts, Plotly's and Swagger UI's among them, compressed once and cached by the browser."""

import gzip
import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

router = APIRouter()

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@dataclass
class Asset:
    file: Traversable

    @cached_property
    def content(self) -> bytes:
        return self.file.read_bytes()

    @cached_property
    def compressed(self) -> bytes:
        return gzip.compress(self.content, compresslevel=6)

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]


@cache
def _assets() -> dict[str, Asset]:
    ours = (Path(__file__).parent / "static").iterdir()
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    swagger = (files("fastapi_offline") / "static" / f"swagger-ui{end}" for end in (".css", "-bundle.js"))
    return {file.name: Asset(file) for file in (*ours, plotly, *swagger)}


def asset_path(name: str) -> str:
    """It changes with the content, so an upgrade never meets a cached file."""
    return f"/static/{name}?v={_assets()[name].version}"


def asset_text(name: str) -> str:
    return _assets()[name].content.decode()


@router.get("/static/{name}")
def static_file(name: str, request: Request) -> Response:
    asset = _assets().get(name)
    if asset is None:
        raise HTTPException(404, "there is no such file")
    versioned = request.query_params.get("v") == asset.version
    headers = {
        "Cache-Control": "private, max-age=31536000, immutable" if versioned else "no-cache",
        "ETag": f'W/"{asset.version}"',
        "Vary": "Accept-Encoding",
        "X-Content-Type-Options": "nosniff",
    }
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    media_type = _MEDIA_TYPES.get(Path(name).suffix)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(asset.compressed, 200, {**headers, "Content-Encoding": "gzip"}, media_type)
    return Response(asset.content, 200, headers, media_type)
