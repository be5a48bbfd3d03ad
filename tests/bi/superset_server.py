"""Runs a temporary Superset on the loopback interface, and reads its dashboards in Chromium."""

import os
import secrets
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

BIN_DIRECTORY = Path(__file__).parents[2] / "build" / "superset" / "bin"
USER_NAME = "admin"
TIMEOUT_MS = 300_000


class SupersetServer:
    """A Superset whose configuration and metadata are in `directory`."""

    def __init__(self, directory):
        self.directory, self.password, self.url = directory, secrets.token_hex(), None
        config_path = directory / "superset_config.py"
        config_path.write_text(
            f"SECRET_KEY = {secrets.token_hex()!r}\n"
            f"SQLALCHEMY_DATABASE_URI = {f'sqlite:///{directory}/metadata.db'!r}\n"
        )
        self._environment = os.environ | {
            "SUPERSET_CONFIG_PATH": str(config_path),
            "SUPERSET_HOME": str(directory),
        }

    def run_command(self, *arguments):
        command = [BIN_DIRECTORY / "superset", *arguments]
        process = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr

    def initialize(self):
        """Create the metadata database and an administrator."""
        self.run_command("db", "upgrade")
        self.run_command(
            *("fab", "create-admin", "--username", USER_NAME, "--password", self.password),
            *("--firstname", "Test", "--lastname", "User", "--email", "admin@example.org"),
        )
        self.run_command("init")

    @contextmanager
    def serve(self):
        """Serve at `self.url`. The socket is bound first, so early requests wait in its backlog."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            command = [
                *(BIN_DIRECTORY / "gunicorn", "--bind", f"fd://{listener.fileno()}"),
                *("--threads", "4", "--timeout", "0", "--graceful-timeout", "2"),
                "superset.app:create_app()",
            ]
            process = subprocess.Popen(command, env=self._environment, pass_fds=[listener.fileno()])
        with process:
            try:
                yield self
            finally:
                process.terminate()

    def log_in(self, chromium):
        """Return a page that is logged in, and can reach only this server."""
        page = chromium.new_page(viewport={"width": 1500, "height": 2700})
        page.set_default_timeout(TIMEOUT_MS)
        page.route(lambda url: not url.startswith(f"{self.url}/"), lambda route: route.abort())
        page.goto(f"{self.url}/login/")
        page.fill("#username", USER_NAME)
        page.fill("#password", self.password)
        page.press("#password", "Enter")
        page.wait_for_url("**/welcome/")
        return page

    def import_dashboard(self, page, path):
        """Upload the ZIP file at `path`, as the Dashboards page does; return the dashboard's ID."""
        api = f"{self.url}/api/v1"
        token = page.request.get(f"{api}/security/csrf_token/").json()["result"]
        file = {"name": path.name, "mimeType": "application/zip", "buffer": path.read_bytes()}
        response = page.request.post(
            f"{api}/dashboard/import/",
            headers={"X-CSRFToken": token},
            multipart={"formData": file},
            timeout=TIMEOUT_MS,
        )
        assert response.ok, response.text()
        return max(page.request.get(f"{api}/dashboard/").json()["ids"])

    def read_charts(self, page, dashboard_id):
        """Open a dashboard, and return the rows that each of its charts receives, by title."""
        url = f"{self.url}/api/v1/dashboard/{dashboard_id}/charts"
        titles = {item["id"]: item["slice_name"] for item in page.request.get(url).json()["result"]}
        responses = {}

        def record_response(response):
            if "/api/v1/chart/data" in response.url:
                chart_id = response.request.post_data_json["form_data"].get("slice_id")
                if chart_id in titles:
                    responses[titles[chart_id]] = response

        page.on("response", record_response)
        page.goto(f"{self.url}/superset/dashboard/{dashboard_id}/")
        while len(responses) < len(titles):
            page.wait_for_event("response")
        page.wait_for_function(
            "count => document.querySelectorAll('.chart-container :is(canvas, table)').length"
            " >= count && !document.querySelector('.chart-container .loading')",
            arg=len(titles),
        )
        page.remove_listener("response", record_response)
        for title, response in responses.items():
            assert response.ok, f"{title}: {response.text()}"
        return {title: item.json()["result"][0]["data"] for title, item in responses.items()}
