import os

import pytest

from tests.alerts.receivers import Mailbox, Web


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    """Slack's client uses a proxy even for loopback."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def web():
    with Web() as server:
        yield server


@pytest.fixture
def mailbox():
    with Mailbox() as server:
        yield server
