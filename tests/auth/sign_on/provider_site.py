"""An OpenID Connect provider, made of Django OAuth Toolkit. It prints its port, and serves until its input closes."""

import json
import sys
import threading
from wsgiref.simple_server import make_server

import django
from django.conf import settings
from jwcrypto.jwk import JWK

settings.configure(
    SECRET_KEY="for tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"],
    MIGRATION_MODULES={"auth": None, "contenttypes": None, "oauth2_provider": None},
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
    SESSION_COOKIE_NAME="provider",  # cookies are shared between the ports of one host
    LOGIN_URL="/login",
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    OAUTH2_PROVIDER={
        "OIDC_ENABLED": True,
        "OIDC_RSA_PRIVATE_KEY": JWK.generate(kty="RSA", size=2048).export_to_pem(True, None).decode(),
        "PKCE_REQUIRED": True,
        "SCOPES": {"openid": "", "email": "", "profile": ""},
        "OAUTH2_VALIDATOR_CLASS": f"{__name__}.Validator",
    },
)
django.setup()

from django.contrib import auth  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.http import HttpResponse, HttpResponseRedirect, JsonResponse  # noqa: E402
from django.urls import include, path  # noqa: E402
from oauth2_provider.oauth2_validators import OAuth2Validator  # noqa: E402

CLAIMS = {}
FORM = '<link rel="icon" href="data:,"><form method="post"><input name="subject"><button>Sign in</button></form>'


class Validator(OAuth2Validator):
    oidc_claim_scope = None

    def get_additional_claims(self, request):
        return CLAIMS[request.user.username] | {"sub": request.user.username}


def login(request):
    if request.method != "POST":
        return HttpResponse(FORM)
    auth.login(request, auth.get_user_model().objects.get_or_create(username=request.POST["subject"])[0])
    return HttpResponseRedirect(request.GET.get("next", "/"))


def set_claims(request):
    CLAIMS.update(json.loads(request.body))
    return JsonResponse({})


def register(request):
    from oauth2_provider.models import Application

    client = Application.objects.create(
        client_type="confidential",
        authorization_grant_type="authorization-code",
        algorithm="RS256",
        skip_authorization=True,
        **json.loads(request.body),
    )
    return JsonResponse({"client_id": client.client_id})


urlpatterns = [
    path("login", login),
    path("claims", set_claims),
    path("clients", register),
    path("", include("oauth2_provider.urls")),
]

if __name__ == "__main__":
    call_command("migrate", run_syncdb=True, verbosity=0)
    server = make_server("127.0.0.1", 0, get_wsgi_application())
    print(server.server_port, flush=True)
    threading.Thread(target=lambda: (sys.stdin.read(), server.shutdown())).start()
    server.serve_forever(0.05)
