"""`DurableAdminPersistenceLayer`: Powertools' `@idempotent` on the product's table. Needs the `powertools` extra."""

from durable_admin.script import set_up_django

set_up_django()

from executions.idempotency.powertools import DurableAdminPersistenceLayer  # noqa: E402  (it needs the models)

__all__ = ["DurableAdminPersistenceLayer"]
