"""The Python functions of a SAM or CloudFormation template."""

from executions.functions.sam.template import sources

__all__ = ["sources"]
