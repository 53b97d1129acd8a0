"""The admin API, assembled."""

from typing import Any

from django.http import Http404
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationError
from ninja.operation import Operation

from executions.api import base, problems, wire

ROUTERS = (
    *("executions", "control", "records", "callbacks", "functions", "jobs"),
    *("statistics", "retention", "idempotency", "accounts", "priorities", "signals", "schedules", "limits"),
    *("alerts", "audit_retention", "sign_on"),
)


class AdminApi(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> Any:
        schema = super().get_openapi_schema(**options)
        shape = problems.Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        schema["components"]["schemas"] |= shape.pop("$defs") | {"Problem": shape}
        content = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for methods in schema["paths"].values():
            for operation in methods.values():
                operation["responses"]["default"] = {"description": "A refusal", "content": content}
        return schema


api = AdminApi(
    title="Durable Admin API",
    version="1",
    description="Everything that an operator can do. Get a token with `durable-admin create_key NAME --role ROLE`.",
    urls_namespace="durable:api",
    auth=base.ANY_KEY,
    parser=wire.ExactParser(),
    renderer=wire.ExactRenderer(),
    # By default Swagger UI sends the schema's address to an online validator.
    docs=Swagger({"validatorUrl": None, "defaultModelsExpandDepth": 0}),
)
for kind in (Exception, Http404, HttpError, ValidationError):
    api.add_exception_handler(kind, problems.respond)
for module in ROUTERS:
    api.add_router("", f"executions.api.{module}.router")
