"""A real `headway web`, and clients for it."""

import contextlib
import json
import subprocess

import httpx

from tests.harness import HEADWAY, PATIENCE

HOSTILE = "<img src=x onerror=alert(1)>"


class Server:
    def __init__(self, site, process):
        self.site, self.process = site, process
        self.sign_in = process.stdout.readline().strip()
        assert self.sign_in, process.stderr.read()
        self.url, _, self.token = self.sign_in.partition("/#token=")
        self.url = self.url.rstrip("/")
        self._clients = contextlib.ExitStack()
        self.http = self.client(self.token)

    def client(self, token):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        # There is no TLS here, and loading certificates would be most of what a client costs.
        how = {"headers": headers, "timeout": PATIENCE, "trust_env": False, "verify": False}
        return self._clients.enter_context(httpx.Client(base_url=self.url, **how))

    def new_token(self):
        return self.site.wire.ask("new-token", seconds=3600)["token"]

    def get(self, path, **params):
        answer = self.http.get(path, params=params or None)
        assert answer.status_code == 200, answer.text
        return answer

    def stop(self):
        """Returns what it wrote to standard error."""
        self._clients.close()
        self.process.terminate()
        return self.process.communicate(timeout=PATIENCE)[1]


@contextlib.contextmanager
def serving(site, *options):
    command = [HEADWAY, "web", "--port", "0", *options]
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=site.env | {"SERVERS_SECRET": "1"}, **how) as process:
        try:
            server = Server(site, process)
            yield server
            if process.returncode is None:
                said = server.stop()
                assert "Traceback" not in said, said
        finally:
            process.kill()


def events(answer):
    """The server-sent events in a streamed answer, as dicts of their fields."""
    fields = {}
    for line in answer.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = json.loads(value) if name == "data" else value
        else:
            if "event" in fields:
                yield fields
            fields = {}


def every_route():
    """Each method and path that the application answers, whoever added it."""
    from headway.web.app import make_app

    return [
        (method, route.path_format)
        for route in make_app(None, lambda: False).routes
        for method in sorted(route.methods - {"OPTIONS"})
        if not route.path.startswith("/static")
    ]
