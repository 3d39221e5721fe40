"""Use cases: scan, run end, report, digest and messages."""
