"""Whether tracing is on in this process, and through which tracer provider: the project's own, or else ours."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from executions import conf

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SpanExporter

logger = logging.getLogger(__name__)
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_EXPORTER = "OTEL_TRACES_EXPORTER"
_PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_EXTRA = "'durable-admin[otel]'"
_PACKAGES = {"otlp_proto_http": _EXTRA, "otlp_proto_grpc": "opentelemetry-exporter-otlp-proto-grpc"}


def current() -> "TracerProvider | None":
    return _of_project() or from_environment()


def _of_project() -> "TracerProvider | None":
    if "opentelemetry.sdk.trace" not in sys.modules:
        return None
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    provider = trace.get_tracer_provider()
    return provider if isinstance(provider, TracerProvider) and not _is_disabled() else None


@cache
def from_environment() -> "TracerProvider | None":
    """It is not made the global one here, which would keep a project from setting its own later."""
    exporters = _usable_exporters()
    with _off_if_unusable():
        return _provider(exporters) if exporters else None
    return None


@cache
def _usable_exporters() -> "list[type[SpanExporter]]":
    with _off_if_unusable():
        return _exporters()
    return []


@contextmanager
def _off_if_unusable() -> Iterator[None]:
    """The variables may be set for a whole cluster, and not with us in mind. So those we cannot use stop nothing."""
    try:
        yield
    except ImproperlyConfigured as error:
        logger.warning("Executions are not traced. %s", error)
    except Exception as error:  # the SDK and its exporters raise errors of several types for a bad value
        logger.warning("Executions are not traced. OpenTelemetry refused its OTEL_ variables: %s", error)


def _provider(exporters: "list[type[SpanExporter]]") -> "TracerProvider":
    from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.sdk.trace.sampling import ParentBased

    is_named = SERVICE_NAME in OTELResourceDetector().detect().attributes
    resource = Resource.create({} if is_named else {SERVICE_NAME: "durable-admin"})
    # Whoever makes spans flushes them. At exit, an absent collector would only hold the process up.
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    if not isinstance(sampler := provider.sampler, ParentBased):
        # Whatever decides for an execution, the spans inside it must follow that decision.
        provider.sampler = ParentBased(sampler, remote_parent_sampled=sampler, remote_parent_not_sampled=sampler)
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter()))
    return provider


def preload() -> None:
    """For a process that forks sandboxes, so that each need not import the exporter. It starts no thread."""
    with suppress(Exception):  # the worker has warned of it
        if not _of_project():
            _exporters()


def check() -> None:
    """Warn if the variables ask for tracing that cannot work."""
    if not _of_project():
        _usable_exporters()


def _is_disabled() -> bool:
    return conf.environment("OTEL_SDK_DISABLED").lower() == "true"


def _first_set(*variables: str) -> str | None:
    return next(filter(conf.environment, variables), None)


def _exporters() -> "list[type[SpanExporter]]":
    variable = _first_set(_EXPORTER, *_ENDPOINTS)
    names = {name.strip() for name in (conf.environment(_EXPORTER) or "otlp").lower().split(",")} - {"", "none"}
    if not variable or not names or _is_disabled():
        return []
    if not (find_spec("opentelemetry") and find_spec("opentelemetry.sdk")):
        raise ImproperlyConfigured(f"{variable} is set, but OpenTelemetry is not installed. Run: pip install {_EXTRA}")
    return [_exporter(_otlp_exporter() if name == "otlp" else name, variable) for name in sorted(names)]


def _otlp_exporter() -> str:
    variable = _first_set(*_PROTOCOLS)
    protocol = conf.environment(variable).lower() if variable else "http/protobuf"
    if protocol not in _OTLP_EXPORTERS:
        raise ImproperlyConfigured(f"{variable} must be {' or '.join(_OTLP_EXPORTERS)}, not {protocol!r}.")
    for endpoint in filter(os.environ.get, _ENDPOINTS):
        os.environ[endpoint] = url = conf.environment(endpoint)  # the exporter would keep a stray space or CR
        if url and protocol != "grpc" and not is_http_url(url):
            raise ImproperlyConfigured(f"{endpoint} must be a URL, such as http://localhost:4318.")
    return _OTLP_EXPORTERS[protocol]


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _exporter(name: str, variable: str) -> "type[SpanExporter]":
    for entry in entry_points(group="opentelemetry_traces_exporter", name=name):
        return entry.load()
    advice = f"Run: pip install {_PACKAGES[name]}" if name in _PACKAGES else "Install its package, or use otlp."
    raise ImproperlyConfigured(f"{variable} is set, but the exporter {name!r} is not installed. {advice}")
