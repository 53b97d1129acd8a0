"""A template's environment variables, of which some have a value only on AWS."""

import os
from collections.abc import Callable
from typing import Any

from django.db import connection

from executions.functions.registry import FunctionError
from executions.functions.sam import cloudformation
from executions.functions.sam.cloudformation import Unknown
from executions.functions.sam.resources import Resources

_PREFIX = "DURABLE_ENV_"


def of_function(resources: Resources, properties: dict[str, Any], warn: Callable[[str], None]) -> dict[str, str]:
    logging_config = resources.section(properties, "LoggingConfig")
    environment = {
        variable: resources.text(logging_config, key)
        for variable, key in (("AWS_LAMBDA_LOG_FORMAT", "LogFormat"), ("AWS_LAMBDA_LOG_LEVEL", "ApplicationLogLevel"))
        if key in logging_config
    }
    for key, node in resources.section(resources.section(properties, "Environment"), "Variables").items():
        variable = cloudformation.text(key)
        try:
            if node is None or resources.evaluate.value(node) is not None:
                environment[variable] = resources.evaluate.text(node)
        except Unknown as unknown:
            source = _PREFIX + variable if _is_the_workers_own(variable) else variable
            given = os.environ.get(_PREFIX + variable, os.environ.get(source))
            # A handler may read it at import, so it must be set to something.
            environment[variable] = unknown.stand_in if given is None else given
            if given is None:
                warn(f"{variable} holds a stand-in until you set {source} on the worker: {unknown}")
        except FunctionError as error:
            raise FunctionError(f"variable {variable}: {error}") from None
    return environment


def _is_the_workers_own(variable: str) -> bool:
    """Taking the worker's value for one of these would point the handler at the engine's database or broker."""
    for_libpq = variable.startswith("PG") and connection.vendor == "postgresql"
    return for_libpq or variable in ("DATABASE_URL", "REDIS_URL", "DJANGO_SETTINGS_MODULE")
