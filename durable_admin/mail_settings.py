"""Django's mail settings for the stand-alone product, from the environment. See docs/alerts.md."""

from email.utils import parseaddr
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from durable_admin import variables
from executions.conf import environment

_USUAL_PORTS = {"starttls": "587", "tls": "465", "none": "25"}


def from_environment() -> dict[str, Any]:
    """Empty without a host, so that mail counts as not configured."""
    if not (host := environment("DURABLE_SMTP_HOST")):
        return {}
    if "/" in host or "@" in host or host.count(":") == 1:
        raise ImproperlyConfigured("DURABLE_SMTP_HOST must be only a host name. The port goes in DURABLE_SMTP_PORT.")
    port = environment("DURABLE_SMTP_PORT")
    usual, other = ("tls", "starttls") if port == "465" else ("starttls", "tls")
    security = variables.choice("DURABLE_SMTP_SECURITY", usual, other, "none")
    port = port or _USUAL_PORTS[security]
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise ImproperlyConfigured(f"DURABLE_SMTP_PORT must be a port number, not {port!r}")
    user, password = environment("DURABLE_SMTP_USER"), environment("DURABLE_SMTP_PASSWORD")
    if bool(user) != bool(password):
        raise ImproperlyConfigured("Set both DURABLE_SMTP_USER and DURABLE_SMTP_PASSWORD, or neither.")
    sender = environment("DURABLE_EMAIL_FROM")
    if "@" not in parseaddr(sender)[1] or not sender.isprintable():
        raise ImproperlyConfigured("With DURABLE_SMTP_HOST, set DURABLE_EMAIL_FROM to the address to send from.")
    return {
        "EMAIL_HOST": host,
        "EMAIL_PORT": int(port),
        "EMAIL_HOST_USER": user,
        "EMAIL_HOST_PASSWORD": password,
        "EMAIL_USE_TLS": security == "starttls",
        "EMAIL_USE_SSL": security == "tls",
        "DEFAULT_FROM_EMAIL": sender,
    }
