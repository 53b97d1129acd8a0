"""Settings of the stand-alone product, all from the environment. See docs/configuration.md."""

import os
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

from durable_admin import data_folder, database_url, mail_settings, variables
from executions.conf import environment

DURABLE_DATA_DIR = Path(environment("DURABLE_DATA_DIR") or ".durable").expanduser().resolve()
# Processes that this one starts must find the same folder from any working directory.
os.environ["DURABLE_DATA_DIR"] = str(DURABLE_DATA_DIR)

SECRET_KEY = environment("DURABLE_SECRET_KEY") or data_folder.secret_key(DURABLE_DATA_DIR)
DEBUG = False
DURABLE_OIDC = variables.sign_on_provider()
DURABLE_PASSWORD_SIGN_IN = variables.switch("DURABLE_PASSWORD_SIGN_IN", default=True)
if not DURABLE_PASSWORD_SIGN_IN and not DURABLE_OIDC:
    raise ImproperlyConfigured(
        "With DURABLE_PASSWORD_SIGN_IN off, nobody could sign in. Set DURABLE_OIDC_ISSUER too, or turn it on."
    )

_public = variables.public_url()
DURABLE_INTERNAL_HOSTS = ["localhost", "127.0.0.1", "[::1]", *variables.hosts("DURABLE_INTERNAL_HOSTS")]
ALLOWED_HOSTS = [*DURABLE_INTERNAL_HOSTS, *variables.hosts("DURABLE_ALLOWED_HOSTS")]
if _public:
    ALLOWED_HOSTS += variables.hosts("DURABLE_PUBLIC_URL")
    CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc.lower()}"]
if variables.switch("DURABLE_TLS_PROXY", default=bool(_public and _public.scheme == "https")):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 86400
    # These two checks ask for includeSubDomains and preload, which would bind hosts that are not ours.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
if _sub_path := variables.sub_path(_public):
    FORCE_SCRIPT_NAME = SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = _sub_path
    # Another Django site on the same host would use the default cookies too.
    SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = "durable_sessionid", "durable_csrftoken"
    MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

DATABASES = {"default": database_url.settings(DURABLE_DATA_DIR)}
globals().update(mail_settings.from_environment())

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_htmx",
    "ninja",
    "executions",
]
MIDDLEWARE = [
    "durable_admin.internal.before_security",
    "django.middleware.security.SecurityMiddleware",
    "durable_admin.internal.after_security",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
ROOT_URLCONF = "durable_admin.urls"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
STATIC_URL = f"{_sub_path}/static/"
WHITENOISE_USE_FINDERS = True
TIME_ZONE = "UTC"
USE_I18N = False
# A 6 MB payload triples when a form percent-encodes it.
DATA_UPLOAD_MAX_MEMORY_SIZE = 20 * 1024 * 1024

_log_format = variables.choice("DURABLE_LOG_FORMAT", "text", "json")
_log_level = variables.choice("DURABLE_LOG_LEVEL", "INFO", "DEBUG", "WARNING", "ERROR")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
        "json": {"class": "executions.formats.json_logs.JsonFormatter"},
    },
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": _log_format, "level": _log_level}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "executions": {"level": _log_level},
        # A line for every invocation suits a log store, and would flood a terminal.
        "executions.invocations": {"level": "INFO" if _log_format == "json" or _log_level == "DEBUG" else "WARNING"},
        "django.request": {"level": "ERROR"},
    },
}
