from django.db import models

from executions.models.fields import JsonTextField

LATEST = "$LATEST"  # the version of a function that declares none


class Function(models.Model):
    """What operators have set for all versions of a function. Null leaves the code's value in force."""

    name = models.CharField(primary_key=True, max_length=140)
    timeout = models.IntegerField(null=True)
    execution_timeout = models.IntegerField(null=True)
    retention_days = models.IntegerField(null=True)
    paused_at = models.DateTimeField(null=True)
    modified_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class FunctionVersion(models.Model):
    """What the code declares, stored so that an interface can start an execution without loading that code."""

    function = models.ForeignKey(Function, models.CASCADE, related_name="versions")
    version = models.CharField(max_length=16)
    durable = models.BooleanField(default=True)
    timeout = models.IntegerField()
    execution_timeout = models.IntegerField()
    retention_days = models.IntegerField()
    isolation = models.CharField(max_length=7, default="process", db_default="process")  # or "thread"
    max_concurrency = models.IntegerField(null=True)
    concurrency_key = models.TextField(default="", db_default="")
    max_per_key = models.IntegerField(null=True)
    priority = models.IntegerField(default=0, db_default=0)
    takes_signals = models.BooleanField(default=True, db_default=True)
    cancel_on = JsonTextField(default=list, db_default=[])
    input_schema = JsonTextField(null=True)  # the JSON Schema of the class that the handler's event is annotated with
    idempotency_key = models.TextField(default="")
    idempotency_expires_after = models.IntegerField(null=True)  # seconds; null for the retention
    search = JsonTextField(default=list)
    aliases = JsonTextField(default=list)
    description = models.TextField(default="")
    example = JsonTextField(null=True)  # an input to offer in the start form
    handler = models.TextField(default="")
    registered_at = models.DateTimeField()
    # False while the live workers have this function but not this version. It then gets no unqualified starts.
    deployed = models.BooleanField(default=True)

    stamp = ""  # not stored: see HAS_STAMP in engine/functions.py

    class Meta:
        constraints = [models.UniqueConstraint(fields=["function", "version"], name="durable_function_version")]

    def __str__(self) -> str:
        return f"{self.function_id}:{self.version}"

    @property
    def rank(self) -> int:
        """Higher is newer. Code that had no version comes before every numbered one."""
        return 0 if self.version == LATEST else int(self.version)

    def configuration(self, option: str) -> int:
        """The timeout, execution_timeout or retention_days that a new execution gets."""
        return getattr(self.function, option) or getattr(self, option)
