from django.conf import settings
from django.db import models

from executions.models.fields import JsonTextField


class Role(models.TextChoices):
    VIEWER = "viewer"
    APPROVER = "approver"
    OPERATOR = "operator"
    ADMIN = "admin"


class Grant(models.Model):
    """What a user or API key may do and see."""

    role = models.CharField(max_length=8, choices=Role)
    functions = JsonTextField(null=True)  # names; null for all
    sees_data = models.BooleanField(default=True)  # payloads, errors and logs

    class Meta:
        abstract = True


class Member(Grant):
    """A user's grant. A superuser without one is an admin; any other user without one has no access."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="durable_member")
    # The account was made here and not by a host project, so our admins may set its password or deactivate it.
    managed = models.BooleanField(default=False)
    signed_out_at = models.DateTimeField(null=True)  # sign-ins from before this no longer count


class ApiKey(Grant):
    name = models.CharField(max_length=100)
    groups = JsonTextField(default=list)  # approval groups, by name
    access_key_id = models.CharField(max_length=32, unique=True)
    encrypted_secret = models.TextField()
    token_digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    form_id = models.UUIDField(null=True, unique=True)  # of the form that made it, which must not make a second
