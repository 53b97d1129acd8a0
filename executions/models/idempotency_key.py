from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.db import models
from django.db.models import Q

from executions.models import encryption
from executions.models.execution import Execution, part_of_execution
from executions.models.fields import DigestField, EncryptedJsonField, EncryptedTextField, JsonTextField, Stored


class IdempotencyKeyQuerySet(models.QuerySet["IdempotencyKey"]):
    def in_force(self, now: datetime) -> "IdempotencyKeyQuerySet":
        """Past its expiry a key is gone, whether or not it has been purged."""
        return self.filter(Q(expires_at=None) | Q(expires_at__gt=now))

    def bulk_create(self, objs: Iterable["IdempotencyKey"], *arguments: Any, **options: Any) -> list["IdempotencyKey"]:
        """A row from before encryption gets its keyed hash first, or the unique constraint would not see it."""
        rows = list(objs)
        for row in rows if encryption.keys() else ():
            unconverted = self.alias(stored=Stored("digest")).filter(stored=row.digest, scope=row.scope, kind=row.kind)
            unconverted.update(digest=row.digest)
        return super().bulk_create(rows, *arguments, **options)


class IdempotencyKey(models.Model):
    """The control table: one row for each piece of work that must not be done twice."""

    class Kind(models.TextChoices):
        FUNCTION = "function", "Durable function"
        DECORATOR = "decorator", "@idempotent"
        POWERTOOLS = "powertools", "Powertools"

    kind = models.CharField(max_length=10, choices=Kind)
    scope = models.CharField(max_length=300)  # the function's name
    digest = DigestField(max_length=64)
    key = EncryptedTextField(default="")  # readable and possibly cut short; the digest decides
    created_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)
    expires_after = models.IntegerField(null=True)  # seconds from the finish; null for the execution's retention
    expires_at = models.DateTimeField(null=True)  # null while the work is unfinished; Powertools sets its own
    duplicates = models.IntegerField(default=0)

    # The execution that it started or was taken in. The key may outlive it.
    execution = models.ForeignKey(
        Execution, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="keys"
    )
    step_id = models.CharField(max_length=64, default="", db_default="")  # if an undo, or a step with one, took it
    # A function's key: the execution's version and last status. Powertools': which call took it.
    outcome = JsonTextField(null=True)

    holder = models.BigIntegerField(null=True)  # the call that is doing the work: see idempotency/holders.py
    held_until = models.DateTimeField(null=True)  # Powertools' deadline for unfinished work
    fingerprints = EncryptedJsonField(null=True)  # digests of what must not differ in a duplicate, by expression
    result = EncryptedTextField(null=True)
    unstored = EncryptedTextField(default="")  # why finished work has no result
    erased = models.BooleanField(default=False)  # only its hashes are left

    objects = IdempotencyKeyQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["digest", "scope", "kind"], name="durable_key")]
        indexes = [
            models.Index(
                fields=["execution", "step_id"], name="durable_key_execution", condition=Q(execution__isnull=False)
            ),
            models.Index(fields=["expires_at"], name="durable_key_expiry", condition=Q(expires_at__isnull=False)),
            models.Index(fields=["created_at"], name="durable_key_held", condition=Q(holder__isnull=False)),
        ]


class ResultCopy(models.Model):
    """An execution was given the stored result of a key that it did not take, so an erase must mention it."""

    pk = models.CompositePrimaryKey("execution_id", "key_id")
    execution = part_of_execution("result_copies")
    key = models.ForeignKey(IdempotencyKey, models.DO_NOTHING, db_constraint=False, db_index=False)

    class Meta:
        indexes = [models.Index(fields=["key"], name="durable_copy_key")]
