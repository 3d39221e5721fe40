"""The Airflow plugin: mounts Weave's routes in the API server."""

from __future__ import annotations

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING

from airflow.plugins_manager import AirflowPlugin

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send


class LazyApp:
    """Every Airflow process loads plugins. Only one that serves a request to Weave pays for importing the routes."""

    def __init__(self) -> None:
        self._app: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._app is None:
            self._app = (await asyncio.to_thread(import_module, "weave_airflow.server.app")).app
        await self._app(scope, receive, send)


class WeavePlugin(AirflowPlugin):
    name = "weave"
    fastapi_apps = [{"app": LazyApp(), "url_prefix": "/weave", "name": "Weave"}]  # noqa: RUF012
