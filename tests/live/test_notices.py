"""Mail and webhooks, to a sendmail, a mail server and a web server of the test's own."""

import contextlib
import email
import email.policy
import http.server
import json
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading

import pytest

import headway
from headway.agent.supervisors import letters
from headway.model.errors import Refused
from headway.protocol.link import Letter
from tests.harness import until


class Webhook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.got.append((self.path, json.loads(body)))
        self.send_response(307 if self.path == "/moved" else 204)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


class MailServer(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        said = []
        while line := self.rfile.readline():
            said.append(line.decode().strip().lower())
            if said[-1].startswith("ehlo") and self.server.tls:
                self.wfile.write(b"250-hello\r\n")
                self.wfile.write(b"250 STARTTLS\r\n")
                continue
            if said[-1] == "starttls":
                self.wfile.write(b"220 go on\r\n")
                secured = self.server.tls.wrap_socket(self.connection, server_side=True)
                self.rfile, self.wfile = secured.makefile("rb"), secured.makefile("wb", 0)
                secured.close()  # which takes effect with its files'
                continue
            if said[-1] == "data":
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.got.append((said, parsed(text)))
            self.wfile.write(b"221 bye\r\n" if said[-1] == "quit" else b"250 ok\r\n")


class ServerOnIpv6(socketserver.TCPServer):
    address_family = socket.AF_INET6


def parsed(text):
    return email.message_from_bytes(text, policy=email.policy.default)


@contextlib.contextmanager
def serving(handler, tls=None, host="127.0.0.1"):
    kind = ServerOnIpv6 if ":" in host else socketserver.TCPServer
    with kind((host.strip("[]"), 0), handler) as server:
        server.tls = tls
        server.got, server.at = [], f"{host}:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def mailbox(site):
    """Waits for so many messages, and gives all that have come."""
    program, box = site.dir / "sendmail", site.dir / "box"
    box.mkdir()
    program.write_text(f"#!/bin/sh\ncat >{box}/$$ && mv {box}/$$ {box}/$$.eml\n")
    program.chmod(0o755)
    site.configure(f'[notify]\nsendmail = "{program}"\ndomain = "example.org"')

    def read(count):
        until(lambda: len(list(box.glob("*.eml"))) >= count)
        mails = [parsed(path.read_bytes()) for path in box.glob("*.eml")]
        return sorted(mails, key=lambda mail: (mail["To"], mail["Subject"]))

    return read


def test_a_mail_tells_how_the_job_ended(site, mailbox):
    job = site.sh("seq 100; exit 3", name="fit", memory="100M", notify="mailto:ann")
    (mail,) = mailbox(1)
    assert (mail["To"], mail["Subject"]) == (
        "ann@example.org",
        f"Job {job.id} (fit) has ended as failed",
    )
    text = mail.get_content()
    assert "Exit code:   3\n" in text and "% of what it booked\n" in text
    assert text.endswith("\n\n" + "".join(f"{number}\n" for number in range(81, 101)))


def test_an_array_sends_one_mail_at_its_start_and_one_at_its_end(site, mailbox):
    site.out("submit", "--array", "1-6", "--notify=mailto:", "--notify-on=start,end", "--", "true")
    end, start = mailbox(2)
    assert start["Subject"].endswith("has started") and "6 completed" in end.get_content()


def test_slurm_s_and_grid_engine_s_options_ask_for_mail(site, mailbox):
    words = """
        sbatch -J quiet --mail-type=FAIL --mail-user=ann --wait --wrap true
        sbatch -J loud --mail-type=BEGIN,FAIL --mail-user=bob --wrap false
        qsub -b y -cwd -N grid -m e -M eve@example.net true
    """
    env = site.env | {"PATH": f"{site.home.path}/bin:{site.env['PATH']}"}
    subprocess.run(["sh", "-ec", words], cwd=site.dir, env=env, check=True)
    assert [(mail["To"], mail["Subject"].split(" ", 2)[2]) for mail in mailbox(3)] == [
        ("bob@example.org", "(loud) has ended as failed"),
        ("bob@example.org", "(loud) has started"),
        ("eve@example.net", "(grid) has ended as completed"),
    ]


@pytest.mark.parametrize("address", ["-oQ/tmp", "ann\nBcc: bob", "ann bob", "|program", "/file"])
def test_an_address_is_an_address_and_no_more(site, address):
    with pytest.raises(headway.HeadwayError):
        site.sh("true", notify=f"mailto:{address}")


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_mail_goes_to_a_server(site, host):
    with serving(MailServer, host=host) as server:
        site.configure(f'[notify]\nsmtp = "{server.at}"\nsender = "jobs@example.org"')
        site.sh("echo .; echo last", name="caf\xe9", notify="mailto:ann@example.org")
        ((said, mail),) = until(lambda: server.got)
    assert {"mail from:<jobs@example.org>", "rcpt to:<ann@example.org>"} <= set(said)
    assert "(caf\xe9)" in mail["Subject"] and mail.get_content().split()[-1] == "last"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_starttls_sends_only_to_a_server_whose_certificate_is_right(tmp_path, monkeypatch):
    """In this process, since a node's errand trusts only the system's authorities."""
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    words = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mail"
    words += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*words.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setattr("signal.alarm", lambda seconds: None)
    with serving(MailServer, tls) as server:
        letter = Letter("ann@example.org", "news", "text", "{}", 0, smtp=server.at, starttls=True)
        with pytest.raises(Refused, match="certificate verify failed"):
            letters.deliver(letter, "ann")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        letters.deliver(letter, "ann")
    ((said, mail),) = server.got
    assert mail["To"] == "ann@example.org"
    assert said.index("starttls") < said.index("rcpt to:<ann@example.org>")


def test_a_mail_server_that_says_nothing_holds_no_job_up(new_site):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        config = f'[notify]\nsmtp = "127.0.0.1:{silent.getsockname()[1]}"'
        site = new_site().up("--cpus", 1, config=config)
        jobs = [site.sh("true", notify="mailto:ann", notify_on=["start"]) for _ in range(3)]
        with silent.accept()[0]:
            assert [job.wait(timeout=60).state for job in jobs] == 3 * ["completed"]


def test_a_webhook_is_called_where_the_site_allows_it(site):
    with serving(Webhook) as server:
        url = f"http://{server.at}"
        site.configure(f'[notify]\nwebhooks = ["{url}/hooks", "{url}/moved"]')
        for path in ("/other", "/hooks/../other", "/hooks/%2e%2e/other", "/hooksy"):
            assert "does not call" in site.refusal("submit", f"--notify={url}{path}", "--", "true")
        site.sh("true", notify=f"{url}/moved")
        until(lambda: "it answers 307" in site.logs())
        job = site.sh("echo last words; exit 2", name="<b>", notify=f"{url}/hooks/a?key=1")
        until(lambda: len(server.got) == 2)
    (moved, _), (path, news) = server.got
    assert (moved, path) == ("/moved", "/hooks/a?key=1")
    assert (news["id"], news["exit_code"], news["log"]) == (job.id, 2, "last words")
    assert news["text"] == f"Job {job.id} (&lt;b&gt;) has ended as failed"
