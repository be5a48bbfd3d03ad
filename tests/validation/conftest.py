import re
import threading
from pathlib import Path

import pytest

from tests.validation.mock_servers import SMTP_PASSWORD, SmtpHandler, WebhookHandler, run_server


@pytest.fixture(scope="session")
def read_code_blocks():
    """Return a function that lists the code blocks in `language` on the manual's `page`."""

    def read_blocks(page, language):
        text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
        return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)

    return read_blocks


@pytest.fixture
def webhook_server(monkeypatch):
    """The loopback server that the Slack and Teams variables point to."""
    with run_server(WebhookHandler, status=200, can_respond=threading.Event()) as server:
        server.can_respond.set()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HETDB_SLACK_WEBHOOK", f"{url}/slack/s3cret")
        monkeypatch.setenv("HETDB_TEAMS_WEBHOOK", f"{url}/teams/s3cret")
        yield server
        server.can_respond.set()


@pytest.fixture
def smtp_server(monkeypatch):
    """The loopback server that the email variables point to."""
    attributes = {"logins": [], "login_code": 235, "recipients": [], "recipient_codes": {}}
    with run_server(SmtpHandler, **attributes) as server:
        for name, value in {
            "HETDB_SMTP_HOST": "127.0.0.1",
            "HETDB_SMTP_PORT": str(server.server_address[1]),
            "HETDB_SMTP_SECURITY": "none",
            "HETDB_SMTP_USER": "hetdb",
            "HETDB_SMTP_PASSWORD": SMTP_PASSWORD,
            "HETDB_EMAIL_FROM": "hetdb@example.org",
            "HETDB_EMAIL_TO": "facility@example.org",
        }.items():
            monkeypatch.setenv(name, value)
        yield server
