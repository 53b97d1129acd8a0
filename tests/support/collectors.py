"""An OTLP receiver and a Sentry server, on loopback."""

import gzip
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from sentry_sdk.envelope import Envelope


@dataclass
class ReceivedSpan:
    name: str
    trace: str
    id: str
    parent: str
    start: int
    end: int
    attributes: dict
    error: str | None
    state: str
    service: str


def _values(attributes):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.answering.wait()
        is_gzip = self.headers["Content-Encoding"] == "gzip"
        if self.server.status == 200:
            self.server.received.append((self.path, gzip.decompress(body) if is_gzip else body))
        if self.server.status is None:
            return  # it hangs up
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received, self.answering, self.status = [], threading.Event(), 200
        self.answering.set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.dsn = f"http://made-up@127.0.0.1:{self.server_port}/1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    @property
    def raw(self):
        return b"".join(body for _, body in self.received)

    @property
    def spans(self):
        requests = [ExportTraceServiceRequest.FromString(body) for path, body in self.received if path == "/v1/traces"]
        return [
            ReceivedSpan(
                *(span.name, span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()),
                *(span.start_time_unix_nano, span.end_time_unix_nano, _values(span.attributes)),
                span.status.message if span.status.code == span.status.STATUS_CODE_ERROR else None,
                span.trace_state,
                _values(resource.resource.attributes)["service.name"],
            )
            for request in requests
            for resource in request.resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]

    @property
    def events(self):
        envelopes = [Envelope.deserialize(body) for path, body in self.received if path == "/api/1/envelope/"]
        return [event for envelope in envelopes if (event := envelope.get_event())]

    def tree(self, caller=""):
        """A line for each span, indented under its parent, after checking that they make one whole trace."""
        spans = sorted(self.spans, key=lambda span: (span.start, span.end))
        assert len({span.trace for span in spans}) == 1
        assert len({span.id for span in spans}) == len(spans)

        def under(parent, depth):
            for span in (span for span in spans if span.parent == parent):
                unfinished = " (unfinished)" * (span.attributes.get("durable.operation.status") == "UNFINISHED")
                yield "  " * depth + span.name + unfinished + (f" ! {span.error.split('.')[-1]}" if span.error else "")
                yield from under(span.id, depth + 1)

        lines = list(under(caller, 0))
        assert len(lines) == len(spans), f"Some of {[span.name for span in spans]} are not under {lines}"
        return lines
