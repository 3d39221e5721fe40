"""Makes FAB users in one process: `airflow users create` takes seconds for each."""

import sys

from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder

with get_application_builder() as builder:
    security = builder.sm
    security.sync_roles()
    narrow = security.add_role("nightly_only")
    for resource in ("Website", "Plugins", "DAG:nightly"):
        security.add_permission_to_role(narrow, security.create_permission("can_read", resource))
    admin = security.find_role("Admin")
    for name, role in (("ann", admin), ("bob", admin), ("val", security.find_role("Viewer")), ("nia", narrow)):
        assert security.add_user(name, name, name, f"{name}@example.com", role, sys.argv[1])
