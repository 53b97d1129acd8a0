"""Takes signals a few at a time, through a chain of executions."""

from durable_admin import durable_function

PER_EXECUTION = 7


@durable_function(search=["box"])
def drain(event, context):
    taken = list(event.get("taken", []))
    for _ in range(PER_EXECUTION):
        signal = context.wait_for_signal("item", "end", timeout=1)
        if signal and signal.name == "end":
            return taken
        if signal:
            taken.append(context.step(lambda signal=signal: signal.data, name="use"))
            context.set_progress(len(taken))
    return context.continue_as_new({"taken": taken})


@durable_function
def caller(event, context):
    return context.invoke("drain", event)
