from celery import current_app

from durable_admin import durable_function
from shop.models import Order


@durable_function
def ship(event, context):
    context.wait(1)
    shipped = context.step(lambda: Order.objects.filter(id=event["order"]).update(shipped=True), name="ship")
    return {"shipped": shipped, "celery": current_app.main}
