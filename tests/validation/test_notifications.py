import json

from hetdb.validation import notifications
from tests.screens import load_plates, simulate_plate
from tests.validation.mock_servers import SMTP_PASSWORD

MARKUP_NAME = "<b>P2<!channel>*"
ALL_CHANNEL_FLAGS = ("--notify", "slack", "--notify", "teams", "--notify", "email")


def test_each_channel_is_notified_once_with_the_plate_name_as_text(
    tmp_path, cli, webhook_server, smtp_server
):
    failing_plate = simulate_plate(MARKUP_NAME, negative=lambda rng, n: rng.normal(10, 2, n))
    screen = load_plates(tmp_path, simulate_plate("P1"), failing_plate, reference="P1")
    assert cli("validate", screen.path, *ALL_CHANNEL_FLAGS).status == 1
    assert cli("validate", screen.path).status == 1

    (slack_path, slack), (_, teams) = webhook_server.received
    assert slack_path == "/slack/s3cret"
    line = slack["blocks"][1]["text"]
    assert line["type"] == "plain_text" and line["text"].startswith(f"{MARKUP_NAME}  signal: ")
    run = teams["attachments"][0]["content"]["body"][1]["inlines"][0]
    assert run == {"type": "TextRun", "text": line["text"]}
    (message,) = smtp_server.received
    assert message["Subject"] == "hetdb, screen: 1 plate newly failed QC"
    assert "<li>&lt;b&gt;P2" in message.get_body().get_content()
    assert smtp_server.logins == [f"\0hetdb\0{SMTP_PASSWORD}".encode()]
    assert b"s3cret" not in screen.path.read_bytes()


def test_failed_delivery_logs_no_secret_and_is_retried_by_the_next_run(
    small, cli, webhook_server, smtp_server, monkeypatch, caplog
):
    caplog.set_level("DEBUG")
    webhook_server.status = 500
    with monkeypatch.context() as patch:
        patch.delenv("HETDB_SMTP_SECURITY")
        patch.setenv("HETDB_SLACK_WEBHOOK", "s3cret-without-a-scheme")
        result = cli("validate", small.path, *ALL_CHANNEL_FLAGS)
    assert result.status == 1
    assert "slack was not notified: its address" in result.err
    assert "teams was not notified: the server answered 500" in result.err
    assert "email was not notified: no secure connection" in result.err
    assert not smtp_server.logins and "s3cret" not in result.out + result.err + caplog.text

    webhook_server.status = 200
    small.validate()
    assert ["P0005" in json.dumps(body) for _, body in webhook_server.received] == [True, True]
    assert len(smtp_server.received) == 1


def test_timeout_or_missing_variable_is_a_warning_and_records_no_delivery(
    small, cli, webhook_server, monkeypatch
):
    webhook_server.can_respond.clear()
    monkeypatch.setattr(notifications, "DELIVERY_TIMEOUT_SECONDS", 1)
    monkeypatch.delenv("HETDB_TEAMS_WEBHOOK")
    result = cli("validate", small.path, "--notify", "slack", "--notify", "teams")
    assert "slack was not notified: no answer" in result.err
    assert "HETDB_TEAMS_WEBHOOK is not set" in result.err
    assert result.status == 1 and small.sql("from notifications").empty
