"""The files that stand between a handler and its steps, and are not the user's."""

import contextlib
import os

import aws_durable_execution_sdk_python

import executions

# How their paths begin.
PLUMBING = (
    *(package.__path__[0] + os.sep for package in (aws_durable_execution_sdk_python, executions)),
    contextlib.__file__,
)
