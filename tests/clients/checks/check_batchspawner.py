"""JupyterHub starts a user's server through batchspawner, reaches it and stops it."""

import getpass
import subprocess
import time
from pathlib import Path

import requests

USER, TOKEN = getpass.getuser(), "a-token-for-this-check"
CONFIG = f"""
import os, batchspawner
from jupyterhub.proxy import Proxy

class NoProxy(Proxy):
    async def add_route(self, *args): pass
    async def delete_route(self, *args): pass
    async def get_all_routes(self): return {{}}

c.JupyterHub.proxy_class = NoProxy
c.Proxy.should_start = False
c.JupyterHub.authenticator_class = "null"
c.Authenticator.allowed_users = [{USER!r}]
c.JupyterHub.services = [{{"name": "check", "api_token": {TOKEN!r}}}]
scopes = ["admin:users", "admin:servers"]
c.JupyterHub.load_roles = [{{"name": "check", "services": ["check"], "scopes": scopes}}]
c.JupyterHub.spawner_class = "batchspawner.SlurmSpawner"
c.Spawner.env_keep = ["PATH", "HEADWAY_HOME"]
c.Spawner.args = ["--allow-root"]
c.Spawner.start_timeout = c.Spawner.http_timeout = 120
c.SlurmSpawner.exec_prefix = ""
c.SlurmSpawner.req_homedir = os.getcwd()
c.SlurmSpawner.req_prologue = "export HOME=$PWD"
c.SlurmSpawner.req_runtime = "5"
c.SlurmSpawner.req_memory = "1G"
c.SlurmSpawner.state_exechost_exp = "127.0.0.1"  # the nodes have no names outside their jobs
"""


def call(method, path=""):
    url = f"http://127.0.0.1:8081/hub/api/users/{USER}{path}"
    try:
        return requests.request(method, url, headers={"Authorization": f"token {TOKEN}"})
    except requests.ConnectionError:
        return None


def until(probe):
    deadline = time.monotonic() + 120
    while not probe():
        assert time.monotonic() < deadline, [log.read_text() for log in Path().glob("*.log")]
        time.sleep(0.3)


def queue():
    return subprocess.check_output(["squeue", "-h", "-o", "%j %T"], text=True)


Path("jupyterhub_config.py").write_text(CONFIG)
with subprocess.Popen(["jupyterhub"]) as hub:
    try:
        until(lambda: call("GET"))
        assert call("POST", "/server").ok
        until(lambda: call("GET").json()["servers"].get("", {}).get("ready"))
        assert queue() == "spawner-jupyterhub RUNNING\n"
        assert call("DELETE", "/server").ok
        until(lambda: queue() == "")
    finally:
        hub.terminate()
print("ok")
