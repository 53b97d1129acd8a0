from executions.notifications.destinations import check as configured

__all__ = ["configured"]
