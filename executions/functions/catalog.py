"""Telling the database which function versions exist, and which of them live workers have."""

from collections.abc import Iterable
from dataclasses import fields
from datetime import timedelta

from executions.database import clock, sql
from executions.functions.registry import Spec
from executions.models import Function, FunctionVersion, Process

_DECLARED = [field.name for field in fields(Spec) if field.name not in ("name", "version", "schedule")]
_FORGET_AFTER = timedelta(minutes=10)


def publish(specs: Iterable[Spec]) -> None:
    now = clock.now()
    versions = []
    for spec in sorted(specs, key=lambda spec: spec.version_id):
        values = {name: getattr(spec, name) for name in _DECLARED}
        versions.append(FunctionVersion(function_id=spec.name, version=spec.version, registered_at=now, **values))
    functions = [Function(name=name, modified_at=now) for name in sorted({row.function_id for row in versions})]
    with sql.atomic():
        Function.objects.bulk_create(functions, ignore_conflicts=True)
        FunctionVersion.objects.bulk_create(
            versions,
            update_conflicts=True,
            unique_fields=["function", "version"],
            update_fields=[*_DECLARED, "registered_at", "deployed"],
        )


def publish_if_new(specs: Iterable[Spec]) -> None:
    """What a worker has published stays as it is: this program's copy of the code may be older."""
    known = FunctionVersion.objects
    if new := [spec for spec in specs if not known.filter(function=spec.name, version=spec.version).exists()]:
        publish(new)


def reconcile() -> None:
    """Mark which versions the live workers have, so that after a rollback new starts go to code that exists.

    A function that no live worker has is left as it was: its starts wait for one.
    """
    now = clock.now()
    Process.objects.filter(seen_at__lt=now - _FORGET_AFTER).delete()
    live = {
        version_id
        for version_ids in Process.objects.live(now).values_list("functions", flat=True)
        for version_id in version_ids
    }
    names = {version_id.partition(":")[0] for version_id in live}
    for row_id, name, version, deployed in FunctionVersion.objects.values_list("id", "function", "version", "deployed"):
        if name in names and deployed != (f"{name}:{version}" in live):
            FunctionVersion.objects.filter(id=row_id).update(deployed=not deployed)
