"""A webhook server and an SMTP server on loopback, which record what they receive."""

import base64
import email
import email.policy
import http.server
import json
import socketserver
import threading
from contextlib import contextmanager

# A shell or a template engine would substitute the variable and remove the backslash.
SMTP_PASSWORD = r"s3cret$HOME\$x${PATH}"


class WebhookHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.can_respond.wait()
        if 200 <= self.server.status < 300:
            self.server.received.append((self.path, body))
        self.send_response(self.server.status)
        self.send_header("Location", "/redirected")
        self.end_headers()
        self.wfile.write(self.path.encode())

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class SmtpHandler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            self.wfile.write(self.build_reply(line) + b"\r\n")

    def build_reply(self, line):
        server = self.server
        match line[:4].upper():
            case b"EHLO":
                return b"250-hello\r\n250 AUTH PLAIN"
            case b"AUTH":
                server.logins.append(base64.b64decode(line.split()[2]))
                return b"%d login" % server.login_code
            case b"RCPT":
                address = line.decode().partition("<")[2].partition(">")[0]
                server.recipients.append(address)
                return b"%d %s" % (server.recipient_codes.get(address, 250), address.encode())
            case b"DATA":
                self.wfile.write(b"354 continue\r\n")
                content = b"".join(iter(self.rfile.readline, b".\r\n"))
                server.received.append(
                    email.message_from_bytes(content, policy=email.policy.default)
                )
        return b"250 ok"


@contextmanager
def run_server(handler, **attributes):
    """Serve `handler` on a free loopback port. `attributes` are set on the server."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(received=[], daemon_threads=True, **attributes)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
