"""Which operation a request is for, according to botocore's model of the Lambda service."""

import re
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote

from botocore.loaders import Loader
from botocore.model import OperationModel, ServiceModel

_LABEL = re.compile(r"\{(\w+)\}")
# Servers decode %2F before we see the path, and these two may hold a slash.
_WITH_SLASHES = ("DurableExecutionArn", "CallbackId")


@dataclass(frozen=True)
class Route:
    operation: OperationModel
    labels: dict[str, str]

    def encoded_path(self) -> str:
        """The path as an AWS SDK sends it."""
        return _LABEL.sub(lambda label: quote(self.labels[label[1]], safe=""), _template(self.operation))


@cache
def service() -> ServiceModel:
    # Not through a botocore session, which would read AWS_PROFILE and the AWS configuration files.
    loader = Loader(extra_search_paths=[Loader.BUILTIN_DATA_PATH], include_default_search_paths=False)
    return ServiceModel(loader.load_service_model("lambda", "service-2"), "lambda")


def _template(operation: OperationModel) -> str:
    return operation.http["requestUri"].partition("?")[0]


@cache
def _patterns() -> list[tuple[OperationModel, re.Pattern[str]]]:
    """Longest first, so that `{arn}/history` is not taken for an ARN."""

    def group(label: re.Match[str]) -> str:
        return f"(?P<{label[1]}>{'.+' if label[1] in _WITH_SLASHES else '[^/]+'})"

    operations = map(service().operation_model, service().operation_names)
    return [
        (operation, re.compile(_LABEL.sub(group, _template(operation).rstrip("/")) + "/?", re.DOTALL))
        for operation in sorted(operations, key=lambda operation: -_template(operation).count("/"))
    ]


def find(method: str, path: str) -> Route | None:
    for operation, pattern in _patterns():
        if operation.http["method"] == method and (match := pattern.fullmatch(path)):
            return Route(operation, match.groupdict())
    return None
