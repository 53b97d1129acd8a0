import os

import dj_database_url

SECRET_KEY = "only for this test project"
ALLOWED_HOSTS = ["127.0.0.1"]
DATABASES = {"default": dj_database_url.parse(os.environ["SHOP_DATABASE"])}
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["OPTIONS"] = {"transaction_mode": "IMMEDIATE", "timeout": 60}
else:
    DATABASES["default"]["OPTIONS"] = {"pool": {"min_size": 1, "max_size": 1, "timeout": 2}}
DATABASES["default"]["ATOMIC_REQUESTS"] = True
INSTALLED_APPS = [
    *(f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions", "messages", "staticfiles")),
    "shop",
    "executions",
    "django_htmx",
    "ninja",
]
MIDDLEWARE = [
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
ROOT_URLCONF = "shop.urls"
AUTH_USER_MODEL = "shop.Staff"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
STATIC_URL = "/assets/"
WHITENOISE_USE_FINDERS = True
DATA_UPLOAD_MAX_MEMORY_SIZE = 20 * 1024 * 1024
TIME_ZONE = "Asia/Tokyo"
LANGUAGE_CODE, USE_THOUSAND_SEPARATOR = "de", True

DURABLE_FUNCTIONS = ["shop.workflows"]
DURABLE_PASSWORD_SIGN_IN = True
