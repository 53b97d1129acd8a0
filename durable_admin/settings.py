"""Settings of the stand-alone product, all from the environment. See docs/configuration.md."""

import os
from pathlib import Path
from typing import Any

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

from durable_admin import data_folder
from executions.conf import environment

DURABLE_DATA_DIR = Path(environment("DURABLE_DATA_DIR") or ".durable").expanduser().resolve()
# Processes that this one starts must find the same folder from any working directory.
os.environ["DURABLE_DATA_DIR"] = str(DURABLE_DATA_DIR)

SECRET_KEY = environment("DURABLE_SECRET_KEY") or data_folder.secret_key(DURABLE_DATA_DIR)
DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *environment("DURABLE_ALLOWED_HOSTS").replace(",", " ").split()]


def _database() -> dict[str, Any]:
    database: dict[str, Any]
    if url := environment("DATABASE_URL"):
        try:
            database = dict(dj_database_url.parse(url))
        except ValueError as error:
            raise ImproperlyConfigured(f"DATABASE_URL is not a database URL: {error}") from None
    else:
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(data_folder.sqlite_file(DURABLE_DATA_DIR))}
    options: dict[str, Any]
    if database["ENGINE"].endswith("sqlite3"):
        pragmas = "PRAGMA synchronous=FULL; PRAGMA secure_delete=ON"
        options = {"transaction_mode": "IMMEDIATE", "timeout": 120, "init_command": pragmas}
    elif database["ENGINE"].endswith("postgresql"):
        options = {"prepare_threshold": 2, "connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 2}
    else:
        raise ImproperlyConfigured("DATABASE_URL must start with postgres:// or sqlite://")
    return database | {"OPTIONS": options | database.get("OPTIONS", {})}


DATABASES = {"default": _database()}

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
    "django.middleware.security.SecurityMiddleware",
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
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
TIME_ZONE = "UTC"
USE_I18N = False
# A 6 MB payload triples when a form percent-encodes it.
DATA_UPLOAD_MAX_MEMORY_SIZE = 20 * 1024 * 1024

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"default": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "default"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {"executions": {"level": "INFO"}, "django.request": {"level": "ERROR"}},
}
