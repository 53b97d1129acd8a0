from durable_admin import Context, durable_function


@durable_function
def checkout(event: "Order", context: Context):
    context.wait(1)
    return context.invoke("bill", event.lines[0], name="bill")


@durable_function
def bill(event: "Line", context: Context):
    return Order(event.price * 3)


from tests.application.orders import Line, Order  # noqa: E402  (the annotations name what comes later in the module)
