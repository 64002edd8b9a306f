"""The `web` command, and what it needs to be installed with."""

import shutil
import socket
import subprocess
import zipfile

import pytest

from tests.harness import needs_root
from tests.installing import CHECKOUT, PIP
from tests.web.rig import events, serving


def test_stopping_ends_the_streams_and_revokes_the_sign_in_token(site):
    before = site.wire.ask("tokens")["tokens"]
    with serving(site, "--allow-host", "Cluster.example") as web:
        assert web.url.startswith("http://127.0.0.1:")
        assert web.http.get("/", headers={"host": "cluster.example"}).status_code == 200
        with web.http.stream("GET", "/api/v1/events") as answer:
            web.process.terminate()
            assert list(events(answer)) == []
        assert web.process.wait() == 0
        assert "Traceback" not in web.stop()
    assert site.wire.ask("tokens")["tokens"] == before


def test_a_port_that_is_taken_is_named(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"{port}: Address already in use" in site.refusal("web", "--port", port)


@pytest.mark.parametrize("listen", ["127.0.0.1:99999", "::1", ":80"])
def test_a_bad_address_is_refused(site, listen):
    assert "Write --listen like" in site.refusal("web", "--listen", listen, code=2)


def test_without_a_cluster_it_says_how_to_start_one(new_site):
    assert "headway up" in new_site().refusal("web")


def test_the_wheel_has_every_template_and_static_file(tmp_path):
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*PIP, "wheel", *offline, "--wheel-dir", tmp_path, CHECKOUT], check=True)
    source = CHECKOUT / "src"
    files = [*source.glob("headway/web/templates/*"), *source.glob("headway/web/static/*")]
    with zipfile.ZipFile(next(tmp_path.iterdir())) as wheel:
        assert files and {str(each.relative_to(source)) for each in files} < set(wheel.namelist())


@needs_root
def test_beyond_loopback_it_needs_tls_or_the_word_that_a_proxy_has_it(site, monkeypatch):
    monkeypatch.setattr(site, "prefix", [CHECKOUT / "tests/peers/loopback-only.sh"])
    words = "web", "--listen", "0.0.0.0:0", "--no-token"
    assert "tokens would cross the network unencrypted" in site.refusal(*words)
    words += ("--behind-tls-proxy", "--allow-host", "cluster.example")
    with site.start(*words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        address = server.stdout.readline()
        server.terminate()
    assert address == "https://cluster.example/\n"


@needs_root
def test_a_name_with_only_an_ipv6_address_which_is_loopback(site, monkeypatch):
    (site.dir / "hosts").write_text("::1 head\n")
    steps = 'mount --bind hosts /etc/hosts; exec "$@"'
    apart = [CHECKOUT / "tests/peers/loopback-only.sh", "unshare", "--mount", "sh", "-ec", steps]
    monkeypatch.setattr(site, "prefix", [*apart, "-"])
    words = "web", "--listen", "head:8642", "--no-token"
    with site.start(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        address, said = server.stdout.readline(), server.stderr.readline()
        server.terminate()
    assert address == "http://head:8642/\n" and "head is ::1 here, which no other" in said


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_files_that_cannot_serve_tls_are_named(site):
    for name, secret in (("a", "-nodes"), ("b", "-nodes"), ("c", "-passout pass:word")):
        make = f"req -x509 -newkey ed25519 {secret} -subj /CN=x -out {name}.pem -keyout {name}.key"
        subprocess.run(["openssl", *make.split()], cwd=site.dir, check=True, capture_output=True)
    for options, words in {
        "--tls-cert a.pem --tls-key b.key": "the key is not the certificate's",
        "--tls-cert a.pem": "no certificate and key in PEM form",
        "--tls-cert c.pem --tls-key c.key": "has a passphrase",
    }.items():
        assert words in site.refusal("web", *options.split(), code=2)
    assert "needs --tls-cert" in site.refusal("web", "--tls-key", "a.key", code=2)
