import socket
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from hetdb.validation import channels
from hetdb.validation.channels import DeliveryError, Notification, send_to_channel
from tests.validation.mock_servers import SMTP_PASSWORD

NOTIFICATION = Notification("hetdb, µscreen: 1 plate newly failed QC", ["P1  Z′ is <0.3"])
TWO_RECIPIENTS = 'a@example.org, "Lab, B" <b@example.org>,'


def send_notification(channel, notification=NOTIFICATION):
    send_to_channel(channel, notification, socket_timeout=30)


def get_failure_cause(channel):
    with pytest.raises(DeliveryError) as error:
        send_notification(channel)
    return str(error.value)


def test_teams_message_is_an_adaptive_card_1_4(webhook_server):
    webhook_server.status = 202
    send_notification("teams")
    [(_, payload)] = webhook_server.received
    [attachment] = payload["attachments"]
    assert payload["type"] == "message"
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    card = attachment["content"]
    assert (card["type"], card["version"]) == ("AdaptiveCard", "1.4")
    texts = [block["inlines"][0]["text"] for block in card["body"]]
    assert texts == [NOTIFICATION.title, *NOTIFICATION.lines]


def test_long_message_is_truncated_to_slack_limits(webhook_server):
    send_notification("slack", Notification("title", ["x" * 4000] * 100))
    texts = [block["text"]["text"] for block in webhook_server.received[0][1]["blocks"]]
    assert len(texts) <= 50 and max(map(len, texts)) <= 3000
    assert texts[-1] == f"and {100 - (len(texts) - 2)} more"


@pytest.mark.parametrize("status", [302, 404, 500])
def test_webhook_status_other_than_2xx_is_a_failure(webhook_server, status):
    webhook_server.status = status
    assert get_failure_cause("slack") == f"the server answered {status}"


def test_webhook_that_is_a_file_url_is_a_failure(monkeypatch, tmp_path):
    (tmp_path / "hook").touch()
    monkeypatch.setenv("HETDB_SLACK_WEBHOOK", (tmp_path / "hook").as_uri())
    assert get_failure_cause("slack").startswith("its address or settings cannot be used")


def test_refused_connection_is_reported_without_the_address(
    webhook_server, smtp_server, monkeypatch
):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        port = closed_port.getsockname()[1]
        monkeypatch.setenv("HETDB_SLACK_WEBHOOK", f"http://127.0.0.1:{port}/s3cret")
        monkeypatch.setenv("HETDB_SMTP_PORT", str(port))
        for channel in ("slack", "email"):
            assert get_failure_cause(channel) == "the server cannot be reached"


def test_email_has_a_date_a_unique_message_id_and_its_text(smtp_server):
    send_notification("email")
    send_notification("email")
    first, second = smtp_server.received
    assert abs(first["Date"].datetime - datetime.now(UTC)) < timedelta(minutes=5)
    assert first["Message-ID"].endswith("@example.org>")
    assert first["Message-ID"] != second["Message-ID"]
    assert first["Subject"] == NOTIFICATION.title
    assert "P1  Z′ is <0.3" in first.get_body(["plain"]).get_content()
    assert "<li>P1  Z′ is &lt;0.3</li>" in first.get_body(["html"]).get_content()


def test_password_with_dollar_signs_is_sent_unchanged(smtp_server):
    send_notification("email")
    assert smtp_server.logins == [f"\0hetdb\0{SMTP_PASSWORD}".encode()]


def test_refused_login_is_reported(smtp_server):
    smtp_server.login_code = 535
    assert get_failure_cause("email") == "the server refused the login"


@pytest.mark.parametrize("security", ["starttls", "ssl"])
def test_password_is_not_sent_to_a_server_without_tls(smtp_server, monkeypatch, security):
    monkeypatch.setenv("HETDB_SMTP_SECURITY", security)
    assert get_failure_cause("email") == "no secure connection was made (HETDB_SMTP_SECURITY)"
    assert not smtp_server.logins


def test_permanently_refused_recipient_is_a_warning_and_the_others_are_notified(
    smtp_server, monkeypatch
):
    monkeypatch.setenv("HETDB_EMAIL_TO", TWO_RECIPIENTS)
    smtp_server.recipient_codes = {"b@example.org": 550}
    with mock.patch.object(channels, "log") as log:
        send_notification("email")
    assert smtp_server.recipients == ["a@example.org", "b@example.org"]
    assert len(smtp_server.received) == 1
    [warning] = log.warning.call_args.args
    assert "refused recipient 2 in HETDB_EMAIL_TO (code 550)" in warning and "@" not in warning


@pytest.mark.parametrize(
    "codes", [{"b@example.org": 450}, {"a@example.org": 550, "b@example.org": 550}]
)
def test_temporary_or_complete_refusal_is_a_failure(smtp_server, monkeypatch, codes):
    monkeypatch.setenv("HETDB_EMAIL_TO", TWO_RECIPIENTS)
    smtp_server.recipient_codes = codes
    cause = get_failure_cause("email")
    assert f"recipient 2 in HETDB_EMAIL_TO (code {codes['b@example.org']})" in cause
    assert "@" not in cause


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HETDB_SMTP_PORT", "smtp"),
        ("HETDB_SMTP_SECURITY", "tls"),
        ("HETDB_SMTP_PASSWORD", ""),
        ("HETDB_EMAIL_TO", " , "),
    ],
)
def test_invalid_variable_is_named(smtp_server, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert get_failure_cause("email").startswith(name)
    assert not smtp_server.received
