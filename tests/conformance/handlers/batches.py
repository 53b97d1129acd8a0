import json

from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.concurrency.models import BatchItem, BatchItemStatus, BatchResult
from aws_durable_execution_sdk_python.config import CompletionConfig, MapConfig, ParallelBranch, ParallelConfig
from shared import Codec, fail, give, one_step, seconds

OK = give("ok")


def parallel(context, name, branches, max_concurrency=1, **config):
    return context.parallel(branches, name, ParallelConfig(max_concurrency=max_concurrency, **config))


def map_over(context, name, items, each, max_concurrency=1, **config):
    def run(child, item, index, _):
        return each(child, item, index)

    return context.map(items, run, name, MapConfig(max_concurrency=max_concurrency, **config))


def map_calls(context, name, functions, **completion):
    return map_over(
        context, name, functions, lambda _, call, __: call(), completion_config=CompletionConfig(**completion)
    )


def counts(batch, *left_out):
    everything = {
        "completionReason": batch.completion_reason.value,
        "status": batch.status.value,
        "successCount": batch.success_count,
        "failureCount": batch.failure_count,
        "totalCount": batch.total_count,
    }
    return {name: value for name, value in everything.items() if name not in left_out}


@durable_execution
def case_8_1(event, context):
    return parallel(context, "parallel", [one_step("task-1"), one_step("task-2")]).get_results()


@durable_execution
def case_8_3(event, context):
    branches = [ParallelBranch(give("one"), "first"), ParallelBranch(give("two"), "second")]
    return parallel(context, "named", branches).get_results()


@durable_execution
def case_8_5(event, context):
    return context.parallel([], "empty").get_results()


@durable_execution
def case_8_7(event, context):
    fail_fast = CompletionConfig(tolerated_failure_count=0)
    parallel(context, "throwing", [fail, OK], completion_config=fail_fast).throw_if_error()


@durable_execution
def case_8_9(event, context):
    tolerant = CompletionConfig(tolerated_failure_count=1)
    return counts(parallel(context, "tolerated", [OK, fail, OK], completion_config=tolerant))


@durable_execution
def case_8_11(event, context):
    return parallel(context, "concurrent", [give("r0"), give("r1"), give("r2")], 2).get_results()


@durable_execution
def case_8_13(event, context):
    quarter = CompletionConfig(tolerated_failure_percentage=25)
    return counts(parallel(context, "tolerated-pct", [fail, fail, OK, OK], completion_config=quarter), "status")


@durable_execution
def case_8_15(event, context):
    envelope = Codec(lambda value: json.dumps({"wrapped": value}), lambda text: json.loads(text)["wrapped"])
    return parallel(context, "serde", [give("x"), give("y")], item_serdes=envelope).get_results()


@durable_execution
def case_8_17(event, context):
    all_three = CompletionConfig(min_successful=3)
    return counts(parallel(context, "min-not-reached", [OK, fail, OK], completion_config=all_three))


@durable_execution
def case_8_19(event, context):
    return parallel(context, "bad-concurrency", [OK, OK], 0).get_results()


@durable_execution
def case_8_21(event, context):
    def inner(child):
        return parallel(child, "inner", [one_step("i1"), one_step("i2")]).get_results()

    return parallel(context, "outer", [inner]).get_results()


@durable_execution
def case_9_1(event, context):
    return map_over(context, "map", event, lambda child, item, _: child.step(give(f"Hello, {item}!"))).get_results()


@durable_execution
def case_9_3(event, context):
    return map_over(context, "indexed", event, lambda _, item, index: item + index).get_results()


@durable_execution
def case_9_5(event, context):
    return counts(map_calls(context, "failfast", [OK, fail, OK], tolerated_failure_count=0))


@durable_execution
def case_9_7(event, context):
    return counts(map_calls(context, "min-successful", [OK] * 4, min_successful=2), "status", "failureCount")


@durable_execution
def case_9_9(event, context):
    return counts(map_calls(context, "tolerated-exceeded", [fail, fail, OK], tolerated_failure_count=1), "status")


@durable_execution
def case_9_11(event, context):
    return map_over(context, "concurrent", ["r0", "r1", "r2"], lambda _, item, __: item, 2).get_results()


@durable_execution
def case_9_13(event, context):
    def namer(item, index):
        return f"item-{item}"

    return map_over(context, "named-items", event, lambda _, item, __: item * 10, item_namer=namer).get_results()


@durable_execution
def case_9_15(event, context):
    def each(child, item, index):
        if index == 1:
            child.wait(seconds(1))
        return child.step(give(item))

    return map_over(context, "suspend", ["r0", "r1"], each).get_results()


@durable_execution
def case_9_17(event, context):
    batch = map_over(context, "then-wait", ["a", "b"], lambda _, item, __: item.upper())
    context.wait(seconds(1))
    return batch.get_results()


@durable_execution
def case_9_19(event, context):
    def read(text):
        values = text.removeprefix("OPSERDE:").split(",")
        return BatchResult.from_items(
            [BatchItem(i, BatchItemStatus.SUCCEEDED, value) for i, value in enumerate(values)]
        )

    whole = Codec(lambda batch: "OPSERDE:" + ",".join(batch.get_results()), read)
    config = {"serdes": whole, "item_serdes": Codec(json.dumps, json.loads)}
    return map_over(context, "op-serde", ["x", "y"], lambda _, item, __: item.upper(), **config).get_results()
