"""Real notifiers and webhooks, sent to through the courier's process, against servers on loopback."""

import html
import json
import re
import sys
from base64 import b64encode
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.manual import blocks
from tests.support.servers import free_port
from weave_airflow.alerts import sender, transports, wording
from weave_airflow.alerts.alert import State
from weave_airflow.alerts.notification import MOST_ALERTS, Notification, what_fits
from weave_airflow.alerts.sender import SendRequest
from weave_airflow.checks.causes.grouping import Cause
from weave_airflow.model.channel import Channel
from weave_airflow.model.finding import Answer, Finding
from weave_airflow.model.verdict import About, Confidence
from weave_airflow.settings import read_settings

NOW = datetime(2026, 12, 25, 9, tzinfo=UTC)
MARKUP = "<b>x</b> &amp; <!channel> <http://x.invalid|y> *z* `q` {{ 6 * 7 }} {% if %} é"
AS_TEXT = f"{MARKUP} Bcc: eve@example.com"


def began(dag_id="sales", text="It broke.", rule="data.rows", **evidence):
    return wording.began(
        [Cause(Finding("id", Answer.PROBLEM, rule, dag_id, None, text, Confidence.HIGH, *About.split(evidence)))], NOW
    )


def letter_of(*alerts):
    return Notification("Ours", "http://127.0.0.1:1/plugin/weave", alerts)


LETTER = letter_of(began(f"file:{MARKUP}\r\nBcc: eve@example.com", f"{MARKUP}\r\nBcc: eve@example.com\x00"))


def send(**channel):
    return sender.run(SendRequest(Channel(**channel), LETTER))


def send_here(rehearsal=False, **channel):
    """What the courier's process does, without the seconds that it takes to start."""
    try:
        return transports.send(Channel(**channel), LETTER, rehearsal=rehearsal)
    except Exception as error:  # noqa: BLE001
        return transports.explain(error)


def test_markup_arrives_in_an_email_as_text(mailbox, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", mailbox.connection)
    assert send(notifier="email", arguments={"to": "ops@example.com"}) is None
    [mail] = mailbox.mails
    body = mail.get_body().get_content()
    assert (mail["Subject"], mail["Bcc"]) == ("Weave, Ours: 1 new problem", None)
    assert mailbox.recipients == ["ops@example.com"]
    assert set(re.findall(r"<([^\s>/]+)", body)) == {"h3", "ul", "li", "p", "a"}
    assert html.unescape(body).count(AS_TEXT) == 2


def test_a_subject_of_ones_own_takes_no_header_from_a_finding(mailbox, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", mailbox.connection)
    arguments = {"to": "ops@example.com", "subject": "{{ weave.alerts[0].message }}"}
    assert send_here(notifier="email", arguments=arguments) is None
    assert (mailbox.mails[0]["Bcc"], mailbox.recipients) == (None, ["ops@example.com"])
    assert AS_TEXT in mailbox.mails[0]["Subject"]


@pytest.fixture
def slack(web, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_BOT", json.dumps({"conn_type": "slack", "password": "xoxb-hunter2"}))
    monkeypatch.setenv("AIRFLOW_CONN_IN", json.dumps({"conn_type": "slackwebhook", "password": f"{web.url}/hunter2"}))
    return {
        "slack": {"slack_conn_id": "bot", "channel": "#data", "base_url": f"{web.url}/api/"},
        "slack_webhook": {"slack_webhook_conn_id": "in"},
    }


@pytest.mark.parametrize(("notifier", "path"), [("slack", "/api/chat.postMessage"), ("slack_webhook", "/hunter2")])
def test_markup_arrives_in_slack_as_text(web, slack, notifier, path):
    assert send(notifier=notifier, arguments=slack[notifier]) is None
    [body] = web.accepted(path)
    texts = [block["text"] for block in (json.loads(body["blocks"]) if notifier == "slack" else body["blocks"])]
    plain = "".join(text["text"] for text in texts if text["type"] == "plain_text")
    assert body["text"] == "Weave, Ours: 1 new problem"
    assert [t["text"] for t in texts if t["type"] == "mrkdwn"] == ["*New problems*", f"<{LETTER.link}|Open Weave>"]
    assert "<" not in plain
    assert html.unescape(plain).count(AS_TEXT) == 2


def test_a_slack_text_of_ones_own_may_mention_people_and_a_finding_in_it_may_not(web, slack):
    arguments = slack["slack_webhook"] | {"text": "<!here> {{ weave.text }}"}
    assert send_here(notifier="slack_webhook", arguments=arguments) is None
    assert re.findall("<.*?>", web.accepted("/hunter2")[0]["text"]) == ["<!here>"]


@pytest.mark.parametrize(
    ("fields", "authorization"),
    [
        ({"password": "token"}, "Bearer token"),
        ({"login": "a", "password": "b"}, f"Basic {b64encode(b'a:b').decode()}"),
        ({"extra": {"headers": {"Authorization": "Key k"}}}, "Key k"),
        ({}, None),
    ],
)
def test_a_webhook_gets_json_with_its_connections_credentials(web, monkeypatch, fields, authorization):
    monkeypatch.setenv("AIRFLOW_CONN_HOOK", web.connection("/in?key=1", **fields))
    assert send_here(webhook="hook") is None
    [[alert]] = [body["alerts"] for body in web.accepted("/in?key=1")]
    assert (alert["state"], alert["rule"], alert["dag_id"]) == ("problem", "data.rows", None)
    assert alert["at"] == "2026-12-25T09:00:00Z"
    assert alert["message"].count(AS_TEXT) == 2
    assert web.tries[0][1]["Authorization"] == authorization


def test_a_refusal_is_explained_without_the_secret(web, slack, mailbox, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", mailbox.connection)
    monkeypatch.setenv("AIRFLOW_CONN_MOVED", web.connection("/moved/hunter2"))
    shut = {"conn_type": "generic", "password": f"http://127.0.0.1:{free_port()}/hunter2"}
    monkeypatch.setenv("AIRFLOW_CONN_SHUT", json.dumps(shut))
    web.status, web.answer = {"/hunter2": 404, "/moved/hunter2": 307}, {"ok": False, "error": "channel_not_found"}
    mailbox.answer = "554 hunter2"
    assert send(notifier="slack_webhook", arguments=slack["slack_webhook"]) == "it answered with status 404"
    assert send_here(notifier="slack", arguments=slack["slack"]) == "Slack answered channel_not_found"
    assert (
        send_here(notifier="email", arguments={"to": "a@example.com"}) == "the mail server answered 554 (SMTPDataError)"
    )
    assert send_here(webhook="moved") == "it answered with status 307"
    assert send_here(webhook="shut") == "connection refused (ConnectError)"


OWN_NOTIFIERS = """
import os, pathlib, time
from airflow.sdk import BaseNotifier

class ToFile(BaseNotifier):
    template_fields = ("body",)
    def __init__(self, path, body):
        super().__init__()
        self.path, self.body = path, body
    def notify(self, context):
        print("noise")
        pathlib.Path(self.path).write_text(self.body)

class Hangs(BaseNotifier):
    def notify(self, context):
        time.sleep(600)
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    (tmp_path / "own_notifiers.py").write_text(OWN_NOTIFIERS)
    monkeypatch.setenv("AIRFLOW__CORE__PLUGINS_FOLDER", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.slow
def test_any_notifier_can_be_used_and_one_that_hangs_is_stopped(own, tmp_path):
    arguments = {"path": str(tmp_path / "out"), "body": "{{ weave.text }}"}
    assert send(notifier="own_notifiers.ToFile", arguments=arguments) is None
    assert (tmp_path / "out").read_text().count(AS_TEXT) == 2
    assert send(notifier="own_notifiers.Hangs", timeout=2) == "it did not finish in 2 seconds"


CHAT_NOTIFIER = """
from airflow.sdk import BaseNotifier

class ChatNotifier(BaseNotifier):
    template_fields, said = ("body",), []

    def __init__(self, conn_id, body):
        super().__init__()
        self.conn_id, self.body = conn_id, body

    def notify(self, context):
        self.said.append(self.body)
"""


def test_the_manuals_own_notifier_gets_the_message(tmp_path, monkeypatch):
    (tmp_path / "our_plugins.py").write_text(CHAT_NOTIFIER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("AIRFLOW_CONN_CHAT", "generic://")
    assert send_here(**json.loads(blocks("json", "alerts.md")[0])) is None
    assert sys.modules["our_plugins"].ChatNotifier.said == [LETTER.as_markdown()]


@pytest.mark.parametrize(
    ("channel", "fault"),
    [
        ({"webhook": "absent"}, 'no connection "absent"'),
        ({"webhook": "bare"}, "whole http(s):// address"),
        ({"notifier": "email"}, "missing a required argument: 'to'"),
        ({"notifier": "email", "arguments": {"to": "a", "cc_": "b"}}, "unexpected keyword argument 'cc_'"),
        ({"notifier": "email", "arguments": {"to": "a", "smtp_conn_id": "absent"}}, 'no connection "absent"'),
        ({"notifier": "email", "arguments": {"to": "a", "subject": "{{ weave.nope }}"}}, "template"),
        ({"notifier": "no.such.Notifier"}, "could not be imported"),
        ({"notifier": "pathlib.Path"}, "not an Airflow notifier"),
        ({"notifier": "own_notifiers.ToFile", "arguments": {"path": "p", "body": "Hi"}}, "holds the message"),
    ],
)
def test_a_rehearsal_names_what_is_wrong_with_a_channel(own, monkeypatch, channel, fault):
    monkeypatch.setenv("AIRFLOW_CONN_BARE", json.dumps({"conn_type": "http", "host": "127.0.0.1"}))
    assert fault in send_here(rehearsal=True, **channel)


def test_a_rehearsal_sends_nothing(web, slack, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_HOOK", web.connection("/in"))
    assert send_here(rehearsal=True, webhook="hook") is None
    assert send_here(rehearsal=True, notifier="slack", arguments=slack["slack"]) is None
    assert web.tries == []


@pytest.mark.parametrize(
    ("channel", "fault"),
    [
        ({}, "either `notifier` or `webhook`"),
        ({"webhook": "http://127.0.0.1/hunter2"}, "the id of a connection"),
        ({"notifier": "http://127.0.0.1/hunter2"}, "import path"),
        ({"notifier": "Slack"}, "needs a `channel`"),
        ({"webhook": "hook", "tag": "hunter2"}, "ops: tag"),
    ],
)
def test_a_bad_channel_is_named_and_not_quoted(configure, channel, fault):
    configure(alert_channels=json.dumps({"ops": channel}))
    _, [said] = read_settings()
    assert fault in said
    assert "hunter2" not in said


def test_an_incident_that_came_and_went_is_told_under_the_state_it_is_in_now():
    problem = began()
    cleared = wording.ended(problem.incident, State.CLEARED, "", NOW)
    [(heading, lines)] = letter_of(problem, cleared, problem, cleared).sections()
    assert heading == "Cleared"
    assert lines == [
        cleared.message,
        f"It had appeared 2 times, most recently on 2026-12-25 09:00 UTC: {problem.message}",
    ]
    assert letter_of(problem, cleared, problem).subject == 'Weave, Ours: 1 new problem in "sales"'


@settings(max_examples=30)
@given(st.integers(1, 700), st.text(min_size=1, max_size=4), st.integers(1, 150), st.integers(1, 20))
def test_messages_keep_within_slacks_limits_and_name_every_alert(number, text, length, rules):
    number //= 1 + length // 10
    word = (text + "&") * length
    waiting = [began(f"d{n}x", word, f"rule{n % rules}", column=word) for n in range(number)]
    while waiting:
        batch = what_fits(waiting[:MOST_ALERTS])
        waiting = waiting[len(batch) :]
        texts = [block["text"]["text"] for block in letter_of(*batch).as_slack_blocks()]
        assert len(texts) <= 50
        assert all(0 < len(text) <= 3000 for text in texts)
        assert set(re.findall(r"d\d+x", "".join(texts))) >= {alert.incident.dag_id for alert in batch}


def test_a_missing_sender_and_each_refused_recipient_are_named(mailbox, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", mailbox.connection)
    refused = "the mail server refused gone@example.com (550)"
    assert send_here(notifier="email", arguments={"to": "gone@example.com"}) == refused
    assert send(notifier="email", arguments={"to": "ops@example.com,gone@example.com"}) == sender.PARTLY + refused
    assert mailbox.recipients == ["ops@example.com"]
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", mailbox.connection.replace("from_email", "other"))
    for rehearsal in (True, False):
        assert "it has no sender" in send_here(rehearsal, notifier="email", arguments={"to": "ops@example.com"})
