from durable_admin import durable_function


@durable_function
def echo(event, context):
    return event


def count(turns, context):
    return sum(context.invoke("echo", number) for number in range(turns))


durable_function(count, name="isolated")
durable_function(count, name="shared", isolation="thread")
