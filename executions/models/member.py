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
    """A user's own grant, and who they are at the provider. A superuser without this row is an admin."""

    role = models.CharField(max_length=8, choices=Role, blank=True)  # empty if only their groups give them access
    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="durable_member")
    # The account was made here and not by a host project, so our admins may set its password or deactivate it.
    managed = models.BooleanField(default=False)
    signed_out_at = models.DateTimeField(null=True)  # sign-ins from before this no longer count
    # These three are null unless the account signs in through OpenID Connect.
    issuer = models.CharField(max_length=500, null=True)
    subject = models.CharField(max_length=255, null=True)
    provider_groups = JsonTextField(null=True)  # as of their latest sign-in

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="durable_member_identity")]


class GroupRole(Grant):
    """The grant of everyone in a group."""

    class Source(models.TextChoices):
        PROVIDER = "provider"
        DJANGO = "django"

    source = models.CharField(max_length=8, choices=Source)
    name = models.CharField(max_length=255)
    groups = JsonTextField(default=list)  # approval groups, by name

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "name"], name="durable_group_role_name")]


class Invitation(Grant):
    """A grant for someone who has not yet signed in. It becomes their own when they do."""

    # A host project's username or, with single sign-on, a verified e-mail address or `subject:…`.
    name = models.CharField(max_length=263, unique=True)
    groups = JsonTextField(default=list)  # approval groups, by name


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
    # A personal API key works only while this user is an admin. The id outlives the user, so that it then stays dead.
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.DO_NOTHING, null=True, db_constraint=False, related_name="+"
    )
