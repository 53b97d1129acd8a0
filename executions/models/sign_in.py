from django.db import models


class SignInAttempt(models.Model):
    """A recent sign-in that has not succeeded."""

    account = models.CharField(max_length=64)  # a keyed hash: people type passwords into the username box
    address = models.CharField(max_length=64)
    at = models.DateTimeField()

    class Meta:
        indexes = [
            models.Index(fields=["account", "at"], name="durable_sign_in_account"),
            models.Index(fields=["address", "at"], name="durable_sign_in_address"),
            models.Index(fields=["at"], name="durable_sign_in_age"),
        ]
