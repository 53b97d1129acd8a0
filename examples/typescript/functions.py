"""Tells Durable Admin where the TypeScript handler listens, and gives it a Python function to invoke."""

import os

from durable_admin import durable_function, register_remote

register_remote(
    "shipment",
    url=os.environ.get("SHIPMENT_URL", "http://127.0.0.1:9000"),
    description="Books a shipment, in TypeScript.",
    example={"parcels": [{"weight": 2}, {"weight": 5}]},
)


@durable_function
def quote(event, context):
    """Prices a shipment by its weight."""
    return {"price": context.step(lambda: 4 + 2 * event["weight"], name="price")}
