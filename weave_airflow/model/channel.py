"""A place that alerts are sent to, as `[weave] alert_channels` describes it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from weave_airflow.model.operator_map import Fields

EMAIL = "airflow.providers.smtp.notifications.smtp.SmtpNotifier"
SLACK = "airflow.providers.slack.notifications.slack.SlackNotifier"
SLACK_WEBHOOK = "airflow.providers.slack.notifications.slack_webhook.SlackWebhookNotifier"
_SHORT_NAMES = {"email": EMAIL, "slack": SLACK, "slack_webhook": SLACK_WEBHOOK}

ChannelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")]


class Channel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    notifier: str | None = None
    arguments: dict[str, Any] = {}
    # The id of a connection.
    webhook: str | None = None
    tags: Fields = ()
    owners: Fields = ()
    timeout: int = Field(60, ge=1, le=600)

    @field_validator("notifier")
    @classmethod
    def _import_path(cls, value: str | None) -> str | None:
        if value is None or value.lower() in _SHORT_NAMES:
            return value and _SHORT_NAMES[value.lower()]
        if "." not in value or not all(part.isidentifier() for part in value.split(".")):
            raise ValueError("it is not email, slack, slack_webhook or the import path of a class")
        return value

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.notifier) == bool(self.webhook):
            raise ValueError("a channel needs either `notifier` or `webhook`")
        if self.webhook and "/" in self.webhook:
            raise ValueError("`webhook` is the id of a connection that holds the address")
        if self.webhook and self.arguments:
            raise ValueError("a webhook takes no `arguments`")
        if self.notifier == SLACK and "channel" not in self.arguments:
            raise ValueError("`arguments` needs a `channel`, or Slack's notifier would post in #general")
        return self

    def takes(self, tags: Iterable[str], owners: Iterable[str]) -> bool:
        if not (self.tags or self.owners):
            return True
        return bool(_folded(self.tags) & _folded(tags) or _folded(self.owners) & _folded(owners))


def _folded(names: Iterable[str]) -> set[str]:
    return {name.strip().casefold() for name in names}
