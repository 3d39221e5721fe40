"""The `weave` command, which also answers as `airflow weave`."""
