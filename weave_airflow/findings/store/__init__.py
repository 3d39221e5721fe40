"""The tables of findings, read state, snoozes and messages."""
