"""Tells Slack, e-mail and webhooks when an incident begins and ends."""
