"""Brings a table into line with a query or a DataFrame."""
