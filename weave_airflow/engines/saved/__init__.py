"""A warehouse as `weave catalog` saved it. It stands in for the engine where there is no connection."""
