"""Writing and sending an e-mail. It is plain text, so nothing that users wrote can act as markup."""

import json
import smtplib
from collections.abc import Sequence
from email.utils import parseaddr

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage, get_connection
from django.core.validators import validate_email

MOST_LISTED = 20
_TIMEOUT_SECONDS = 10
_SUBJECT_CHARS, _LINE_CHARS = 150, 600
_JOINERS = "\u200c\u200d"  # not printable, but some scripts and emoji need them


def is_configured() -> bool:
    """Django's defaults name a server on this machine, whether or not there is one."""
    return any(map(settings.is_overridden, ("EMAIL_HOST", "EMAIL_BACKEND")))  # type: ignore[misc]


def is_address(text: str) -> bool:
    try:
        validate_email(text)
    except ValidationError:
        return False
    return len(text) <= 254 and text.isprintable()


def compose(message_id: str, recipient: str, bodies: Sequence[str], count: int) -> EmailMessage:
    """One e-mail for `count` notices, of which `bodies` are the first."""
    notices = [json.loads(body) for body in bodies]
    parts = ["\n".join(_lines(notice)) for notice in notices]
    if count > len(notices):
        parts.append(f"{count - len(notices):,} more are not listed here. The dashboard shows them all.")
    if footer := notices[0].get("footer"):
        parts.append(footer)
    more = f" (and {count - 1:,} more)" if count > 1 else ""
    # Mail programs would decode =?charset?…?= in a header.
    subject = _one_line(notices[0]["subject"], _SUBJECT_CHARS).replace("=?", "= ?")
    headers = {
        "Message-ID": f"<{message_id}.{count}@{parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition('@')[2]}>",
        "Auto-Submitted": "auto-generated",  # so that nobody's absence notice answers it
    }
    return EmailMessage(f"[Durable Admin] {subject}{more}", "\n\n".join(parts) + "\n", to=[recipient], headers=headers)


def send(email: EmailMessage) -> str | None:
    """None if the mail server took it. Otherwise, why not."""
    try:
        sent = get_connection(timeout=settings.EMAIL_TIMEOUT or _TIMEOUT_SECONDS).send_messages([email])
    except smtplib.SMTPRecipientsRefused as refusal:
        return _reply(*next(iter(refusal.recipients.values())))
    except smtplib.SMTPResponseException as refusal:
        return _reply(refusal.smtp_code, refusal.smtp_error)
    except OSError as error:
        return str(error) or type(error).__name__
    return None if sent else "The mail backend sent nothing"


def _reply(code: int, text: bytes | str) -> str:
    return f"SMTP {code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"


def _lines(notice: dict[str, str]) -> list[str]:
    lines = [_one_line(line, _LINE_CHARS) for line in (notice["subject"], *notice["lines"])]
    if (link := notice["link"]).startswith("/"):
        link = f"Open this path on the site that has the dashboard: {link}"
    return [*lines, link] if link else lines


def _one_line(text: str, most: int) -> str:
    """Users' text can then neither begin a header nor pass for a line of ours, such as the link."""
    shown = "".join(char if char.isprintable() or char in _JOINERS else " " for char in text[:most])
    return " ".join(shown.split()) + ("…" if len(text) > most else "")
