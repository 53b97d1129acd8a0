"""A persistence layer for Powertools for AWS Lambda. It keeps Powertools' rules, as its DynamoDB layer does."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

from aws_lambda_powertools.utilities.idempotency import BasePersistenceLayer
from aws_lambda_powertools.utilities.idempotency.exceptions import (
    IdempotencyItemAlreadyExistsError,
    IdempotencyItemNotFoundError,
)
from aws_lambda_powertools.utilities.idempotency.persistence.datarecord import DataRecord
from django.db import connection

from executions import invoking
from executions.engine.starting import idempotency_keys, key_expressions
from executions.idempotency import claims, holders, origin, side_connection
from executions.models import IdempotencyKey
from executions.models.idempotency_key import IdempotencyKeyQuerySet

T = TypeVar("T")


class DurableAdminPersistenceLayer(BasePersistenceLayer):
    def _get_record(self, idempotency_key: str) -> DataRecord:
        row = _run(lambda: _rows(idempotency_key).first())
        if row is None:
            raise IdempotencyItemNotFoundError
        return _record(idempotency_key, row)

    def _put_record(self, data_record: DataRecord) -> None:
        mine = holders.new()
        if (first := _run(lambda: _take(data_record, mine))) is not None:
            stored = _record(data_record.idempotency_key, first)
            self._validate_payload(data_payload=data_record, stored_data_record=stored)
            if first.finished_at:
                _run(lambda: claims.count_duplicate(first, invoking.require().execution_id))
            raise IdempotencyItemAlreadyExistsError(old_data_record=stored)

    def _update_record(self, data_record: DataRecord) -> None:
        _run(lambda: _finish(data_record), through_outages=True)

    def _delete_record(self, data_record: DataRecord) -> None:
        _run(lambda: _rows(data_record.idempotency_key).filter(finished_at=None).delete())


def _run(action: Callable[[], T], *, through_outages: bool = False) -> T:
    return (
        action()
        if connection.in_atomic_block
        else side_connection.retry_on_outage(action, through_outages=through_outages)
    )


def _identity(idempotency_key: str) -> dict[str, str]:
    """Powertools' keys are `prefix#hash`."""
    prefix = idempotency_key.rpartition("#")[0]
    digest = key_expressions.digest(idempotency_key)
    return {"kind": IdempotencyKey.Kind.POWERTOOLS, "scope": prefix[:300], "digest": digest}


def _rows(idempotency_key: str) -> IdempotencyKeyQuerySet:
    return IdempotencyKey.objects.filter(**_identity(idempotency_key))


def _moment(seconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None


def _insert(record: DataRecord, **more: Any) -> None:
    row = IdempotencyKey(
        **_identity(record.idempotency_key),
        key=record.idempotency_key.rpartition("#")[2],
        created_at=datetime.now(UTC),
        expires_at=_moment(record.expiry_timestamp),
        held_until=_moment((record.in_progress_expiry_timestamp or 0) / 1000),
        execution_id=invoking.require().execution_id,
        step_id=origin.step_id.get(),
        **{"fingerprints": {"payload": record.payload_hash}} | more,
    )
    IdempotencyKey.objects.bulk_create([row], ignore_conflicts=True)


def _take(record: DataRecord, mine: int) -> IdempotencyKey | None:
    """The row that is in the way, if any. Powertools compares its deadlines with this machine's clock."""
    rows = _rows(record.idempotency_key)
    while True:
        row, now = rows.all().first(), datetime.now(UTC)
        if row is None:
            _insert(record, outcome={"taken_by": mine})
        elif row.outcome == {"taken_by": mine}:
            return None
        elif any(moment and moment < now for moment in (row.expires_at, row.held_until)):
            rows.filter(id=row.id, finished_at=row.finished_at).delete()
        else:
            return row


def _finish(record: DataRecord) -> None:
    rows = _rows(record.idempotency_key)
    done = {"finished_at": datetime.now(UTC), "result": record.response_data}
    # A durable function may have been suspended until after its record expired.
    if not rows.filter(erased=False).update(**done, held_until=None, expires_at=_moment(record.expiry_timestamp)):
        _insert(record, **done)
    if claims.is_deleted(invoking.require().execution_id):
        idempotency_keys.erase(rows)


def _record(idempotency_key: str, row: IdempotencyKey) -> DataRecord:
    return DataRecord(
        idempotency_key=idempotency_key,
        status="COMPLETED" if row.finished_at else "INPROGRESS",
        expiry_timestamp=round(row.expires_at.timestamp()) if row.expires_at else None,
        in_progress_expiry_timestamp=round(row.held_until.timestamp() * 1000) if row.held_until else None,
        response_data=row.result or "",
        payload_hash=row.fingerprints["payload"],
    )
