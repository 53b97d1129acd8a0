"""A document pipeline with no rate limiter, semaphore or beat process of its own. Nothing here leaves the machine.

Every night it takes 500 documents. Each tenant has two under way at a time, urgent ones first, and the model gets at
most 5 calls a second from all workers together. Run it, and press Run now on the Schedules page:

    durable-admin up --functions durable_admin.examples.documents
"""

import asyncio
from dataclasses import dataclass

import durable_admin
from durable_admin import Context, Cron, Limit, durable_function

MODEL = Limit("model", rate=5, per=1)
DOCUMENTS_A_NIGHT = 500
TENANTS = ("acme", "globex", "initech", "umbrella")
URGENT = 10


@dataclass
class Document:
    id: str
    tenant: str
    urgent: bool = False


class ModelClient:
    """Stands in for a provider's async client."""

    async def summarize(self, text: str) -> str:
        await asyncio.sleep(0.05)
        return text.partition(".")[0]


def new_documents(day: str) -> list[Document]:
    """Stands in for a query."""
    return [
        Document(f"{day}-{number:03}", TENANTS[number % len(TENANTS)], urgent=number % 25 == 9)
        for number in range(DOCUMENTS_A_NIGHT)
    ]


@durable_function(concurrency_key="tenant", max_per_key=2, search=["tenant"], example={"id": "memo", "tenant": "acme"})
def process_document(document: Document, context: Context) -> dict[str, str]:
    """Read one document, and have the model summarize it."""
    text = context.step(lambda: f"Document {document.id} of {document.tenant}. It runs to many pages.", name="read")
    summary = context.step(lambda: ModelClient().summarize(text), name="summarize", limit=MODEL)
    return {"document": document.id, "summary": summary}


@durable_function(schedule=Cron("0 2 * * *", tz="Europe/Paris"), example={"time": "2027-03-31T00:00:00+00:00"})
def nightly_documents(event: dict[str, str], context: Context) -> int:
    """Start an execution for each of the day's documents."""
    documents = context.step(lambda: new_documents(event["time"][:10]), name="list")

    def start_all() -> None:
        # Urgent ones are started first too, because an execution that has begun is never interrupted.
        for document in sorted(documents, key=lambda document: not document.urgent):
            # The name makes this safe to repeat: a second start with it finds the first.
            durable_admin.start(process_document, document, name=document.id, priority=URGENT if document.urgent else 0)

    context.step(start_all, name="start")
    return len(documents)
