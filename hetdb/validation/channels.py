"""Formats a notification for Slack, Teams or email, and sends it.

Great Expectations' actions are not used: they report the cause of a failure only in their log,
which also quotes the secret webhook URL, and they substitute `$` in passwords.

Addresses and credentials are read from the environment, and appear in no error message.
"""

import email.policy
import html
import json
import os
import smtplib
import ssl
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from email.message import EmailMessage
from email.utils import formatdate, getaddresses, make_msgid, parseaddr
from typing import Any
from urllib.error import URLError

from hetdb.progress import log

# Slack accepts 50 blocks of 3,000 characters, and Teams about 28 kB.
MAX_LINES, MAX_LINE_LENGTH = 40, 500
# Teams Workflows webhooks are reported to answer 202 to a later version, and then drop the card.
ADAPTIVE_CARD_VERSION = "1.4"

_SMTP_PORTS_BY_SECURITY = {"starttls": "587", "ssl": "465", "none": "25"}


class DeliveryError(Exception):
    """A notification was not delivered. The message contains no address or credential."""


@dataclass(frozen=True)
class Notification:
    """A one-line title, and one line of plain text for each plate."""

    title: str
    lines: Sequence[str]

    def truncate_lines(self) -> list[str]:
        """Return the title and the lines, cut to `MAX_LINES` and `MAX_LINE_LENGTH`."""
        lines = [self.title, *(line[:MAX_LINE_LENGTH] for line in self.lines[:MAX_LINES])]
        if omitted_count := len(self.lines[MAX_LINES:]):
            lines.append(f"and {omitted_count:,} more")
        return lines


def send_to_channel(channel: str, notification: Notification, socket_timeout: float) -> None:
    """Send `notification` to "slack", "teams" or "email". Raise DeliveryError on any failure."""
    try:
        _SENDERS[channel](notification, socket_timeout)
    except DeliveryError:
        raise
    except Exception as error:  # The library's own message may quote the URL or the password.
        raise DeliveryError(_describe_error(error)) from None


def _describe_error(error: object) -> str:
    match error:
        case URLError(reason=OSError() as reason):
            return _describe_error(reason)
        case smtplib.SMTPAuthenticationError():
            return "the server refused the login"
        case ssl.SSLError():
            return f"no secure connection was made ({type(error).__name__})"
        case smtplib.SMTPConnectError() | smtplib.SMTPServerDisconnected():
            return "the server cannot be reached"
        case smtplib.SMTPException():
            return "the server refused the message"
        case OSError() if not isinstance(error, URLError):
            return "the server cannot be reached"
    return f"its address or settings cannot be used ({type(error).__name__})"


def _require_variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise DeliveryError(f"{name} is not set")
    return value


def _send_slack_message(notification: Notification, socket_timeout: float) -> None:
    blocks = [
        {"type": "section", "text": {"type": "plain_text", "text": line, "emoji": False}}
        for line in notification.truncate_lines()
    ]
    fallback_text = html.escape(notification.title, quote=False)
    payload = {"text": fallback_text, "mrkdwn": False, "blocks": blocks}
    _post_json(_require_variable("HETDB_SLACK_WEBHOOK"), payload, socket_timeout)


def _send_teams_message(notification: Notification, socket_timeout: float) -> None:
    # Unlike a TextBlock, a TextRun is not parsed as Markdown.
    runs = [{"type": "TextRun", "text": line} for line in notification.truncate_lines()]
    runs[0]["weight"] = "Bolder"
    card = {
        "type": "AdaptiveCard",
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "version": ADAPTIVE_CARD_VERSION,
        "body": [{"type": "RichTextBlock", "inlines": [run]} for run in runs],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    payload = {"type": "message", "attachments": [attachment]}
    _post_json(_require_variable("HETDB_TEAMS_WEBHOOK"), payload, socket_timeout)


def _post_json(url: str, payload: Mapping[str, Any], socket_timeout: float) -> None:
    # The default opener follows a redirect with a GET, which drops the payload and looks delivered.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    headers = {"Content-Type": "application/json", "User-Agent": "hetdb"}
    request = urllib.request.Request(url, json.dumps(payload).encode(), headers)
    with opener.open(request, timeout=socket_timeout) as response:
        if not 200 <= response.status < 300:
            raise DeliveryError(f"the server answered {response.status}")


def _send_email(notification: Notification, socket_timeout: float) -> None:
    sender = _require_variable("HETDB_EMAIL_FROM")
    parsed_addresses = getaddresses([_require_variable("HETDB_EMAIL_TO")], strict=False)
    recipients = [address for _, address in parsed_addresses if address]
    if not recipients:
        raise DeliveryError("HETDB_EMAIL_TO contains no address")
    message = _build_email(notification, sender, recipients)
    refusals = _submit_email(message, recipients, socket_timeout)
    if not refusals:
        return
    cause = "the server refused " + ", ".join(
        f"recipient {number} in HETDB_EMAIL_TO (code {refusals[address][0]})"
        for number, address in enumerate(recipients, 1)
        if address in refusals
    )
    is_temporary = any(code < 500 for code, _ in refusals.values())
    if is_temporary or refusals.keys() >= set(recipients):
        raise DeliveryError(cause)
    # A retry would be refused again, and would repeat the message to the others on every run.
    log.warning(f"email: {cause}. Only the other recipients were notified.")


def _build_email(notification: Notification, sender: str, recipients: list[str]) -> EmailMessage:
    message = EmailMessage(email.policy.SMTP.clone(cte_type="7bit"))
    message["From"] = sender
    message["To"] = ", ".join(recipients)
    message["Subject"] = notification.title
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=parseaddr(sender)[1].partition("@")[2] or None)
    message.set_content("\n".join([notification.title, "", *notification.lines]))
    items = "".join(f"<li>{html.escape(line)}</li>\n" for line in notification.lines)
    message.add_alternative(f"<p>{html.escape(notification.title)}</p>\n<ul>\n{items}</ul>", "html")
    return message


def _submit_email(
    message: EmailMessage, recipients: list[str], socket_timeout: float
) -> Mapping[str, tuple[int, bytes]]:
    """Send `message` by SMTP. Return the server's code and reply for each refused recipient."""
    security = os.environ.get("HETDB_SMTP_SECURITY", "starttls").lower()
    if security not in _SMTP_PORTS_BY_SECURITY:
        raise DeliveryError("HETDB_SMTP_SECURITY must be starttls, ssl or none")
    host = _require_variable("HETDB_SMTP_HOST")
    port = os.environ.get("HETDB_SMTP_PORT") or _SMTP_PORTS_BY_SECURITY[security]
    if not port.isdecimal():
        raise DeliveryError("HETDB_SMTP_PORT must be a number")
    user = os.environ.get("HETDB_SMTP_USER")
    password = _require_variable("HETDB_SMTP_PASSWORD") if user else ""
    with closing(_connect_smtp(host, int(port), security, socket_timeout)) as client:
        if user:
            client.login(user, password)
        try:
            return client.send_message(message, to_addrs=recipients)
        except smtplib.SMTPRecipientsRefused as error:
            return error.recipients
        finally:
            with suppress(OSError):  # The reply to QUIT does not change what was delivered.
                client.quit()


def _connect_smtp(host: str, port: int, security: str, socket_timeout: float) -> smtplib.SMTP:
    insecure_error = DeliveryError("no secure connection was made (HETDB_SMTP_SECURITY)")
    if security == "ssl":
        try:
            context = ssl.create_default_context()
            return smtplib.SMTP_SSL(host, port, timeout=socket_timeout, context=context)
        except ssl.SSLError:
            raise insecure_error from None
    client = smtplib.SMTP(host, port, timeout=socket_timeout)
    if security == "starttls":
        try:
            client.starttls(context=ssl.create_default_context())
        except OSError:
            client.close()
            raise insecure_error from None
    return client


_SENDERS: dict[str, Callable[[Notification, float], None]] = {
    "slack": _send_slack_message,
    "teams": _send_teams_message,
    "email": _send_email,
}
