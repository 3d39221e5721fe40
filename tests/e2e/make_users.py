"""Makes FAB users in one process: `airflow users create` takes seconds for each."""

import sys

from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder

with get_application_builder() as builder:
    security = builder.sm
    security.sync_roles()
    narrow = security.add_role("nightly_only")
    for resource in ("Website", "Plugins", "DAG:nightly"):
        security.add_permission_to_role(narrow, security.create_permission("can_read", resource))
    # One DAG of a file that holds several, with its code and runs.
    coder = security.add_role("copy_only")
    for resource in ("Website", "Plugins", "DAG:sales_copy", "DAG Code", "DAG Runs"):
        security.add_permission_to_role(coder, security.create_permission("can_read", resource))
    security.add_permission_to_role(coder, security.create_permission("can_edit", "DAG:sales_copy"))
    # Without it, Airflow shows a viewer no plugin's page.
    plugins = security.add_role("plugins")
    security.add_permission_to_role(plugins, security.create_permission("can_read", "Plugins"))
    admin, viewer = security.find_role("Admin"), [security.find_role("Viewer"), plugins]
    for name, roles in (("ann", admin), ("bob", admin), ("val", viewer), ("nia", narrow), ("cy", coder)):
        assert security.add_user(name, name, name, f"{name}@example.com", roles, sys.argv[1])
