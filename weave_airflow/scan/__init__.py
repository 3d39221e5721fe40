"""One pipeline for the `weave` DAG, `weave scan`, `weave check` and a run's end."""
