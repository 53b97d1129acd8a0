"""What would start a template's function on AWS, or take its outcome. All but its Schedule events are skipped."""

from collections.abc import Iterator

from executions.functions.sam import schedules
from executions.functions.sam.resources import Resources, references

_START_IT = "Have your own code start the function, through either API or durable_admin.start"
_NOTIFY = "Use a webhook to learn of failures, or pass the result on from the handler"
# A resource's type, and the key that names the function which it calls.
_CALLERS = {
    "AWS::Lambda::EventSourceMapping": "FunctionName",
    "AWS::Lambda::Url": "TargetFunctionArn",
    "AWS::Lambda::Permission": "FunctionName",  # what S3, API Gateway and the like need in order to call it
    "AWS::Events::Rule": "Targets",
    "AWS::Scheduler::Schedule": "Target",
    "AWS::Pipes::Pipe": "Target",
    "AWS::SNS::Subscription": "Endpoint",
    "AWS::SNS::Topic": "Subscription",
    "AWS::Serverless::StateMachine": "DefinitionSubstitutions",
}


def skipped(resources: Resources, logical_id: str) -> Iterator[str]:
    properties = resources.properties(logical_id)
    events = properties.get("Events")
    sources = [
        f"{name} ({event.get('Type')})"
        for name, event in (events.items() if isinstance(events, dict) else ())
        if isinstance(event, dict) and not schedules.is_schedule(event)
    ]
    sources += ["FunctionUrlConfig"] * ("FunctionUrlConfig" in properties)
    sources += _pointing_at(resources, logical_id, _CALLERS)
    if sources:
        yield f"event sources do not run here, so these are skipped: {', '.join(sources)}. {_START_IT}."
    outputs = [key for key in properties if key in ("EventInvokeConfig", "DeadLetterQueue", "DeadLetterConfig")]
    outputs += _pointing_at(resources, logical_id, {"AWS::Lambda::EventInvokeConfig": "FunctionName"})
    if outputs:
        yield f"destinations do not run here, so these are skipped: {', '.join(outputs)}. {_NOTIFY}."


def _pointing_at(resources: Resources, logical_id: str, keys: dict[str, str]) -> Iterator[str]:
    for other in resources.of_type(*keys):
        kind = resources.type(other)
        for named in references(resources.properties(other).get(keys[kind])):
            if resources.type(named) in ("AWS::Lambda::Alias", "AWS::Lambda::Version"):
                found = logical_id in references(resources.properties(named).get("FunctionName"))
            else:
                found = named == logical_id or (named.startswith(f"{logical_id}Alias") and not resources.type(named))
            if found:
                yield f"{other} ({kind})"
                break
