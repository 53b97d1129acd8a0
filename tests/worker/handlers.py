"""Handlers for the tests that need real sandboxes."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
from aws_durable_execution_sdk_python.config import StepConfig, StepSemantics
from aws_durable_execution_sdk_python.retries import RetryPresets
from django.db import connection

from durable_admin import durable_function, register

AT_MOST_ONCE = StepConfig(RetryPresets.none(), StepSemantics.AT_MOST_ONCE_PER_RETRY)


@durable_function(timeout=2)
def leaves_a_subprocess(event, context):
    def step():
        record = Path(event)
        if record.exists():
            earlier = int(record.read_text())
            return psutil.pid_exists(earlier) and psutil.Process(earlier).status() != psutil.STATUS_ZOMBIE
        record.write_text(str(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid))
        return time.sleep(600)

    return context.step(step)


@durable_function
def exits(event, context):
    context.step(lambda step: step.logger.info("last words") or os._exit(7), name="pay", config=AT_MOST_ONCE)


@durable_function
def blocks(event, context):
    def until_released():
        Path(event, "began").touch()
        while not Path(event, "release").exists():
            time.sleep(0.02)
        return "finished"

    return context.step(until_released, name="slow", config=AT_MOST_ONCE)


@durable_function
def crowd(event, context):
    def query():
        with connection.cursor() as cursor:
            on_postgres = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
            cursor.execute(on_postgres if connection.vendor == "postgresql" else "SELECT 1")
            (connected,) = cursor.fetchone()
        time.sleep(0.2)
        return connected

    batch = context.map(range(500), lambda branch, *_: branch.step(query, config=AT_MOST_ONCE))
    return {"succeeded": batch.success_count, "most_connections": max(batch.get_results())}


register(lambda event, context: time.sleep(600), name="plain-hangs", durable=False, timeout=1)
