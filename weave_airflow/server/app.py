"""The application that the plugin mounts."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from weave_airflow.server import internal_routes, user_routes
from weave_airflow.services.reports import NotFoundError
from weave_airflow.store.state import NotMigratedError

MOST_BYTES = 256 * 1024
MOST_PUBLISHED_BYTES = 128 * 1024 * 1024

# Weave's routes share the threads and the database connections of Airflow's own, and must leave them most.
_turns = asyncio.Semaphore(4)

# The generated documentation routes would answer anyone.
app = FastAPI(title="Weave", openapi_url=None)
app.include_router(user_routes.router)
app.include_router(internal_routes.router, prefix="/internal")


@app.middleware("http")
async def keep_within_limits(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    limit = MOST_PUBLISHED_BYTES if request.url.path.endswith("/internal/publish") else MOST_BYTES
    if "transfer-encoding" in request.headers:
        return JSONResponse({"detail": "Send the body with a Content-Length."}, 411)
    if int(request.headers.get("content-length", 0)) > limit:
        return JSONResponse({"detail": f"The body is over this route's limit of {limit:,} bytes."}, 413)
    if limit == MOST_BYTES:
        await request.body()  # a slow sender must not hold a turn
        async with _turns:
            return await call_next(request)
    return await call_next(request)


@app.exception_handler(NotMigratedError)
def not_migrated(request: Request, error: NotMigratedError) -> Response:
    return JSONResponse({"detail": str(error)}, 503)


@app.exception_handler(NotFoundError)
def not_found(request: Request, error: NotFoundError) -> Response:
    return JSONResponse({"detail": str(error)}, 404)
