"""`DurableAdminPersistenceLayer`: Powertools' `@idempotent` on the product's table. Needs the `powertools` extra."""

from durable_admin.project import set_up_for_program

set_up_for_program()

from executions.idempotency.powertools import DurableAdminPersistenceLayer  # noqa: E402  (it needs the models)

__all__ = ["DurableAdminPersistenceLayer"]
