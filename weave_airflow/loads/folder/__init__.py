"""Brings a folder's files into line with a staging folder."""
