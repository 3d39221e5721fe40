"""Delta Lake and Iceberg tables, compared through their own versions. Nothing here writes."""
