"""The report and the digest: what was found, over what, as text and JSON."""
