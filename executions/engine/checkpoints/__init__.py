"""What a handler writes during an invocation, from a sandbox or over the Lambda API."""
