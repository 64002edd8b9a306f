"""Deliver news of a job by mail or to a webhook. This runs as the job's user, in an errand."""

import contextlib
import http.client
import json
import os
import signal
import smtplib
import ssl
import stat
import subprocess
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from urllib.parse import urlsplit

from headway.agent.hooks import SYSTEM_PATH
from headway.agent.messages import LETTER_SECONDS, Reply
from headway.model.errors import Refused
from headway.model.text import printable, restored
from headway.protocol.link import Letter

_PATIENCE = 20  # seconds, for each word from the other side
_TAIL_BYTES = 4096
_TAIL_LINES = 20


def deliver(letter: Letter, user: str) -> Reply:
    """Raises Refused, with the code `try-later` if that may help."""
    signal.alarm(LETTER_SECONDS)
    try:
        (_post if "://" in letter.to else _mail)(letter, user, _tail(letter.log))
    except smtplib.SMTPRecipientsRefused as error:
        for_good = all(code >= 500 for code, _ in error.recipients.values())
        raise _failure(letter, error, again=not for_good) from None
    except smtplib.SMTPResponseException as error:
        raise _failure(letter, error, again=error.smtp_code < 500) from None
    except (FileNotFoundError, PermissionError, ValueError) as error:
        raise _failure(letter, error, again=False) from None
    except (OSError, http.client.HTTPException, subprocess.SubprocessError) as error:
        raise _failure(letter, error, again=True) from None
    return Reply()


def _failure(letter: Letter, cause: object, again: bool) -> Refused:
    whom = urlsplit(letter.to).netloc or letter.to  # the rest of a webhook's URL is a secret
    message = printable(f"Nothing could be sent to {whom}: {cause}.")
    return Refused(message, code="try-later" if again else "undeliverable")


def _tail(path: str) -> str:
    with contextlib.suppress(OSError, ValueError):
        if path and stat.S_ISREG(os.stat(restored(path)).st_mode):
            with open(os.open(restored(path), os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
                lines = file.read(_TAIL_BYTES).decode(errors="replace").expandtabs().splitlines()
            return "\n".join(map(printable, lines[-_TAIL_LINES:]))
    return ""


def _mail(letter: Letter, user: str, tail: str) -> None:
    host = os.uname().nodename
    mail = EmailMessage()
    mail["From"] = letter.sender or f"{user}@{host}"
    mail["To"] = letter.to
    mail["Subject"] = letter.subject
    mail["Date"] = formatdate(localtime=True)
    mail["Message-ID"] = make_msgid(domain=host)
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content(
        letter.body + (f"\nThe end of {printable(letter.log)}:\n\n{tail}\n" if tail else "")
    )
    if not letter.smtp:
        words = [letter.sendmail, "-i", "--", letter.to]
        plain = {"PATH": SYSTEM_PATH}
        subprocess.run(words, input=bytes(mail), env=plain, check=True, timeout=2 * _PATIENCE)
        return
    server = urlsplit(f"//{letter.smtp}")
    with smtplib.SMTP(server.hostname or "", server.port or 25, host, _PATIENCE) as connection:
        if letter.starttls:
            connection.starttls(context=ssl.create_default_context())
        connection.send_message(mail, to_addrs=[letter.to])


def _post(letter: Letter, user: str, tail: str) -> None:
    """It follows no redirect, which could lead to a place that the site has not allowed."""
    url = urlsplit(letter.to)
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    # Chat services show `text`, and read these three characters in it as markup.
    text = letter.subject.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = json.dumps(json.loads(letter.facts) | {"text": text, "log": tail})
    with contextlib.closing(kind(url.netloc, timeout=_PATIENCE)) as connection:
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        connection.request("POST", target, body, {"Content-Type": "application/json"})
        if (status := connection.getresponse().status) >= 300:
            raise _failure(letter, f"it answers {status}", again=status >= 500 or status == 429)
