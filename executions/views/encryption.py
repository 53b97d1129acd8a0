"""Settings: whether the database is encrypted, and with which encryption keys."""

from django.http import HttpRequest, HttpResponse

from executions.auth.principal import Permission, Principal
from executions.encryption import keyring
from executions.models import encryption
from executions.models.encryption_key import EncryptionKey
from executions.views.base import page, render


@page(Permission.ADMINISTER)
def state(request: HttpRequest, who: Principal) -> HttpResponse:
    who.require_unlimited_admin()
    rows, own = list(EncryptionKey.objects.order_by("-added_at").defer("wrapped_secret")), list(encryption.keys())
    context = {
        "encryption_keys": rows,
        "unused": [key_id for key_id in own if key_id not in {row.id for row in rows}],
        "own": own,
        "all_encrypted": any(row.converted_at for row in rows),
        "rotating": len(keyring.needed()) > 1,
        "holders": [keyring.Holder("this web server", own), *keyring.holders()],
    }
    return render(request, "executions/settings/encryption.html", context)
