from django.db import models


class EncryptionKey(models.Model):
    """An encryption key that has encrypted data here. The key itself is never stored."""

    class State(models.TextChoices):
        ACTIVE = "active"
        RETIRING = "retiring"  # nothing new may be encrypted with it, but rows still need it
        RETIRED = "retired"

    id = models.CharField(primary_key=True, max_length=8)  # a digest of it
    state = models.CharField(max_length=8, choices=State, default=State.ACTIVE.value)
    wrapped_secret = models.TextField()  # the secret of the keyed hashes, encrypted with it; empty once it is retired
    added_at = models.DateTimeField()
    converted_at = models.DateTimeField(null=True)  # when every row was found to be encrypted with it
