"""Loading a handler as Lambda's Python runtime does: from its own folder, with its own environment."""

import importlib
import inspect
import os
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from django.db import connections

from executions import conf
from executions.functions import own_settings, registry, sources
from executions.functions.registry import FunctionError, Registered
from executions.handlers import snapshot


@dataclass(frozen=True)
class TaskRoot:
    """A source of one function. Loading it changes the process's folder, path and environment for good."""

    origin: str
    name: str
    options: dict[str, Any]
    folder: Path
    inline_code: str
    layers: tuple[Path, ...]
    environment: dict[str, str]

    def __str__(self) -> str:
        return self.origin

    def load(self) -> list[Registered]:
        where = self.options.get("handler", "")
        module_name, _, attribute = where.replace("/", ".").strip(".").rpartition(".")
        if not module_name:
            raise FunctionError(f"Handler must be written module.function, not {where!r}.")
        self._set_up_process()
        if settings_module := self.environment.get("DJANGO_SETTINGS_MODULE", "").strip():
            own_settings.check_variable(settings_module, "The template")
        handler = getattr(self._import(module_name), attribute, None)
        if not callable(handler):
            raise FunctionError(f"Handler {where}: the module {module_name} has no function {attribute!r}.")
        if inspect.iscoroutinefunction(inspect.unwrap(handler)):
            raise FunctionError(f"Handler {where}: a handler cannot be `async def`.")
        # @durable_function can set what a template has no key for, such as an idempotency key.
        in_code = next((asdict(known.spec) for known in registry.registered if known.handler is handler), {})
        options: dict[str, Any] = {**in_code, **self.options, "name": self.name}
        options["schedule"] = (*in_code.get("schedule", ()), *self.options.get("schedule", ()))
        return [Registered(registry.declare(**options), handler, self.origin)]

    def folders(self) -> list[Path]:
        return [self.folder, *self.layers]

    def _set_up_process(self) -> None:
        for database in connections.all():
            if database.vendor == "sqlite":
                database.settings_dict["NAME"] = os.path.abspath(database.settings_dict["NAME"])
        os.chdir(self.folder)
        sys.path[:0] = map(str, (self.folder, *self._python_path(), *self.layers))
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or conf.region()
        os.environ.setdefault("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST")
        os.environ.update(
            AWS_LAMBDA_FUNCTION_NAME=self.name,
            AWS_LAMBDA_FUNCTION_MEMORY_SIZE=str(conf.sandbox_memory_mb()),
            AWS_LAMBDA_INITIALIZATION_TYPE="on-demand",
            AWS_LAMBDA_LOG_GROUP_NAME=f"/aws/lambda/{self.name}",
            AWS_LAMBDA_LOG_STREAM_NAME=f"sandbox-{os.getpid()}",
            AWS_EXECUTION_ENV=f"AWS_Lambda_python{sys.version_info.major}.{sys.version_info.minor}",
            AWS_REGION=region,
            AWS_DEFAULT_REGION=region,
            LAMBDA_TASK_ROOT=str(self.folder),
            _HANDLER=self.options["handler"],
        )
        # As on Lambda, so that a `setdefault` takes effect: here it is noticed, and in a child process it works.
        os.environ.pop("DJANGO_SETTINGS_MODULE", None)
        os.environ.update(self.environment)
        time.tzset()

    def _python_path(self) -> list[Path]:
        """The entries of the template's PYTHONPATH that lie in the function's folder, which Lambda calls /var/task."""
        entries = [
            entry.strip().replace("/var/task", ".", 1) for entry in self.environment.get("PYTHONPATH", "").split(":")
        ]
        return [self.folder / entry for entry in entries if entry and not os.path.isabs(entry)]

    def _import(self, module_name: str) -> ModuleType:
        if self.inline_code:
            own_settings.check_source(self.inline_code.encode(), self.origin)
            sys.modules[module_name] = module = ModuleType(module_name)
            exec(compile(self.inline_code, self.origin, "exec"), vars(module))
            return module
        file = self.folder / f"{module_name.replace('.', '/')}.py"
        # A sandbox has many modules loaded that Lambda's runtime has not, and one may have the handler's name.
        if module_name.partition(".")[0] in sys.modules and snapshot.is_file(file):
            return sources.import_file(file)
        return importlib.import_module(module_name)
