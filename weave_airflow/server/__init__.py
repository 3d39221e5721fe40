"""The routes under /weave/."""
