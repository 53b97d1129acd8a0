import json
import re
import zipfile
from contextlib import closing
from textwrap import dedent

import pytest

from executions.functions import sam
from executions.functions.registry import FunctionError
from executions.worker.sandboxes import Sandboxes
from tests.support.runs import Run

ARN = "arn:aws:lambda:us-east-1:123456789012:function:"
HEAD = """\
Transform: AWS::Serverless-2016-10-31
Parameters:
  Stage: {Type: String, Default: dev}
  Secret: {Type: String}
  Zones: {Type: CommaDelimitedList, Default: "a, b"}
  Verbose: {Type: String, Default: true, AllowedValues: [true, false]}
Mappings:
  Switch: {true: {Level: DEBUG}, false: {Level: INFO}}
  Sizes: {dev: {Batch: 10}}
Conditions:
  InProduction: !Equals [!Ref Stage, prod]
  Elsewhere: !And [!Not [!Condition InProduction], true]
Globals:
  Function:
    Runtime: python3.13
    Handler: app.handler
    Timeout: 30
    Environment:
      Variables: {SHARED: global, COLOUR: global}
Resources:
  Table: {Type: AWS::DynamoDB::Table, Properties: {TableName: !ImportValue name}}
  Node: {Type: AWS::Serverless::Function, Properties: {Runtime: nodejs22.x, CodeUri: absent/}}
  Target:
    Type: AWS::Serverless::Function
    Properties: {FunctionName: !Sub "${Stage}-target", AutoPublishAlias: live, Role: !GetAtt Role.Arn}
"""


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(dedent(text))
        return str(tmp_path / name)

    return write


@pytest.fixture
def template(write):
    """HEAD and one more function, Main, with these properties."""
    return lambda properties: write(
        "template.yaml", f"{HEAD}  Main: {{Type: AWS::Serverless::Function, Properties: {{{properties}}}}}\n"
    )


def test_globals_merge_and_other_resources_are_skipped(template):
    path = template("Timeout: '5', DurableConfig: {ExecutionTimeout: 60}, Environment: {Variables: {COLOUR: own}}")

    target, main = sam.sources(path, {})

    assert (target.name, main.name) == ("dev-target", "Main")
    assert target.options == {"timeout": 30, "durable": False, "handler": "app.handler", "aliases": ("live",)}
    assert main.options == {"timeout": 5, "execution_timeout": 60, "durable": True, "handler": "app.handler"}
    assert main.environment == {"SHARED": "global", "COLOUR": "own"}
    assert sam.sources(path, {"Stage": "prod"})[0].name == "prod-target"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("007", "007"),
        ("1.10", "1.10"),
        ("2026-01-31", "2026-01-31"),
        ("True", "true"),
        ("''", ""),
        ("!Ref Target", "dev-target"),
        ("{Ref: Stage}", "dev"),
        ("!Ref Target.Alias", f"{ARN}dev-target:live"),
        ("!GetAtt Target.Arn", f"{ARN}dev-target"),
        ("{'Fn::GetAtt': [Main, Arn]}", f"{ARN}Main"),
        ("!Sub '${Target.Arn}:$LATEST'", f"{ARN}dev-target:$LATEST"),
        ("!Sub '${AWS::Region} ${AWS::AccountId} ${!Kept}'", "us-east-1 123456789012 ${Kept}"),
        ("!Sub ['${A}/${Stage}', {A: !Ref Target}]", "dev-target/dev"),
        ("!Join ['+', !Ref Zones]", "a+b"),
        ("!Select [1, !Split [':', !GetAtt Target.Arn]]", "aws"),
        ("!FindInMap [Sizes, !Ref Stage, Batch]", "10"),
        ("!FindInMap [Switch, !Ref Verbose, Level]", "DEBUG"),
        ("!FindInMap [Switch, 'false', Level]", "INFO"),
        ("!Ref TargetAliaslive", f"{ARN}dev-target:live"),
        ("!GetAtt TargetAliaslive.AliasArn", f"{ARN}dev-target:live"),
        ("!GetAtt Target.Version.Version", "$LATEST"),
        ("!Base64 text", "dGV4dA=="),
        ("{'Fn::Length': !Ref Zones}", "2"),
        ("!If [Elsewhere, small, large]", "small"),
        ("!If [InProduction, set, !Ref 'AWS::NoValue']", None),
    ],
)
def test_variables(template, written, value):
    _, main = sam.sources(template(f"Environment: {{Variables: {{VALUE: {written} }}}}"), {})

    assert main.environment.get("VALUE") == value


def test_what_only_aws_knows_comes_from_the_environment_or_is_a_stand_in(template, monkeypatch, caplog):
    monkeypatch.setenv("TOKEN", "from the worker")

    _, main = sam.sources(template("Environment: {Variables: {TABLE: !Ref Table, TOKEN: !Ref Secret}}"), {})

    assert (main.environment["TABLE"], main.environment["TOKEN"]) == ("Table", "from the worker")
    assert "TABLE holds a stand-in" in caplog.text
    assert "TOKEN" not in caplog.text


@pytest.mark.parametrize(
    "written",
    [
        "'{{resolve:secretsmanager:shop:SecretString:token}}'",
        "!Sub 'Bearer {{resolve:ssm:/${Stage}/token}}'",
        "!Join ['', ['{{resolve:ssm-secure:', !Ref Stage, '}}']]",
    ],
)
def test_a_dynamic_reference_is_unknown(template, monkeypatch, caplog, written):
    path = template(f"Environment: {{Variables: {{TOKEN: {written} }}}}")
    assert sam.sources(path, {})[1].environment["TOKEN"] == "unresolved"
    assert "TOKEN holds a stand-in" in caplog.text

    monkeypatch.setenv("TOKEN", "from the worker")
    assert sam.sources(path, {})[1].environment["TOKEN"] == "from the worker"


def test_an_unknown_database_is_never_taken_to_be_the_workers(template, monkeypatch, caplog):
    monkeypatch.setenv("DATABASE_URL", "postgres://127.0.0.1/engine")
    path = template("Environment: {Variables: {DATABASE_URL: '{{resolve:ssm:/shop/database}}'}}")
    assert sam.sources(path, {})[1].environment["DATABASE_URL"] == "unresolved"
    assert "set DURABLE_ENV_DATABASE_URL" in caplog.text

    monkeypatch.setenv("DURABLE_ENV_DATABASE_URL", "postgres://127.0.0.1/shop")
    assert sam.sources(path, {})[1].environment["DATABASE_URL"] == "postgres://127.0.0.1/shop"


def test_a_parameter_must_be_one_of_its_allowed_values(template):
    with pytest.raises(FunctionError, match="Verbose must be one of true, false"):
        sam.sources(template("Environment: {Variables: {VERBOSE: !Ref Verbose}}"), {"Verbose": "True"})


def test_reserved_concurrency_is_the_most_invocations_at_once(template):
    assert sam.sources(template("ReservedConcurrentExecutions: 2"), {})[1].options["max_concurrency"] == 2


@pytest.mark.parametrize(("ignored", "timeout"), [("'*'", None), ("[Environment]", 30)])
def test_ignore_globals(write, ignored, timeout):
    properties = "Properties: {Runtime: python3.12}"
    path = write(
        "t.yaml", HEAD + f"  Main: {{Type: AWS::Serverless::Function, IgnoreGlobals: {ignored}, {properties}}}"
    )

    _, main = sam.sources(path, {})

    assert (main.environment, main.options.get("timeout")) == ({}, timeout)


def test_layers_under_conditions_and_in_site_packages(write, tmp_path, caplog):
    write("built/python/lib/python3.13/site-packages/package.py", "")
    write("plain/module.py", "")
    resources = """\
  Built: {Type: AWS::Lambda::LayerVersion, Properties: {Content: built}}
  Plain: {Type: AWS::Serverless::LayerVersion, Properties: {ContentUri: plain}}
  Main:
    Type: AWS::Serverless::Function
    Properties:
      Layers: !If
        - Elsewhere
        - [!If [Elsewhere, !Ref Built, !Ref Plain], !If [InProduction, !Ref Built, !Ref 'AWS::NoValue'], 'arn:far']
        - [!Ref Built, !Ref Plain]
"""
    path, python = write("t.yaml", HEAD + resources), tmp_path / "built/python"
    built = (python / "lib/python3.13/site-packages", python)

    assert sam.sources(path, {})[1].layers == built
    assert sam.sources(path, {"Stage": "prod"})[1].layers == (tmp_path / "plain", *built)
    assert "the layer arn:far is skipped" in caplog.text


def test_functions_in_plain_cloudformation(write, tmp_path):
    write("asset.1/app.py", "")
    path = write(
        "t.yaml",
        """
        Globals: {Function: {Timeout: 5}}
        Resources:
          Inline:
            Type: AWS::Lambda::Function
            Properties: {Runtime: python3.13, Handler: index.handler, Code: {ZipFile: pass}, DurableConfig: {}}
          Published: {Type: AWS::Lambda::Version, Properties: {FunctionName: !Ref Inline}}
          Live:
            Type: AWS::Lambda::Alias
            Properties: {Name: live, FunctionName: !GetAtt Inline.Arn, FunctionVersion: !GetAtt Published.Version}
          Old: {Type: AWS::Lambda::Alias, Properties: {Name: old, FunctionName: !Ref Inline, FunctionVersion: 3}}
          FromCdk:
            Type: AWS::Lambda::Function
            Metadata: {"aws:asset:path": asset.1}
            Properties: {Runtime: python3.13, Code: {S3Bucket: b, S3Key: k}, Environment: {Variables: {TO: !Ref Live}}}
        """,
    )

    inline, from_cdk = sam.sources(path, {})

    assert inline.options == {"durable": True, "handler": "index.handler", "aliases": ("live",)}
    assert inline.inline_code == "pass"
    assert (from_cdk.folder, from_cdk.environment) == (tmp_path / "asset.1", {"TO": f"{ARN}Inline:live"})


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ("PackageType: Image", "container image.*register_remote"),
        ("CodeUri: 's3://bucket/code.zip'", "in S3.*Unpack"),
        ("CodeUri: {Bucket: bucket, Key: code.zip}", "in S3.*Unpack"),
        ("CodeUri: code.zip", "zip file. Unpack code.zip"),
        ("Runtime: java21", "java21.*register_remote"),
        ("ReservedConcurrentExecutions: 0", "switches it off"),
        ("InlineCode: !Sub 'TABLE = ${Table}'", "Table is not.*environment variable"),
    ],
)
def test_a_function_that_cannot_run_here_is_named_and_the_rest_load(template, tmp_path, caplog, properties, message):
    zipfile.ZipFile(tmp_path / "code.zip", "w").close()

    assert [function.name for function in sam.sources(template(properties), {})] == ["dev-target"]
    assert re.search(f"Main is skipped: .*{message}", caplog.text)


def test_a_template_with_nothing_to_run_gives_every_reason(write):
    path = write("t.yaml", "Resources: {Inner: {Type: AWS::Serverless::Application}, 'Fn::ForEach::Stages': [a, b, c]}")

    with pytest.raises(FunctionError, match=r"(?s)no Python function.*Inner is skipped.*--template.*Stages is skipped"):
        sam.sources(path, {})


def test_each_event_source_is_named(write, caplog):
    resources = """\
  Main:
    Type: AWS::Serverless::Function
    Properties: {Events: {Orders: {Type: SQS}}, FunctionUrlConfig: {}, DeadLetterQueue: {Type: SQS}}
  FromQueue: {Type: AWS::Lambda::EventSourceMapping, Properties: {FunctionName: !Ref TargetAliaslive}}
  Rule: {Type: AWS::Events::Rule, Properties: {Targets: [{Arn: !Sub '${Main.Arn}'}]}}
"""
    sam.sources(write("t.yaml", HEAD + resources), {})

    assert re.search(r"Main: .*Orders \(SQS\), FunctionUrlConfig, Rule \(.*start the function", caplog.text)
    assert re.search("Main: destinations .*DeadLetterQueue", caplog.text)
    assert re.search("Target: event sources .*FromQueue", caplog.text)


def test_a_function_whose_condition_is_false_is_left_out(write):
    path = write("template.yaml", HEAD + "  Main: {Type: AWS::Serverless::Function, Condition: InProduction}")

    assert (len(sam.sources(path, {})), len(sam.sources(path, {"Stage": "prod"}))) == (1, 2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tmp_path, encoding):
    function = {"Type": "AWS::Serverless::Function", "Properties": {"Runtime": "python3.12", "Timeout": 9}}
    (tmp_path / "a.yaml").write_text(HEAD, encoding, newline="\r\n")
    (tmp_path / "a.json").write_text(json.dumps({"Resources": {"Main": function}}, indent="\t"), encoding)

    assert sam.sources(str(tmp_path / "a.yaml"), {})[0].name == "dev-target"
    assert sam.sources(str(tmp_path / "a.json"), {})[0].options["timeout"] == 9


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ("Timeout: 0", "Main.*timeout must be a whole number"),
        ("DurableConfig: {RetentionPeriodInDays: long}", "Main.*retention_days"),
        ("DurableConfig: 5", "Main: DurableConfig must be a mapping"),
        ("CodeUri: absent/", "Main: CodeUri must be a folder"),
        ("FunctionName: !Ref Secret", "--parameter Secret=VALUE"),
        ("FunctionName: !Ref Main", "refers to itself"),
        ("Environment: {Variables: {LIST: [1]}}", "Main: variable LIST"),
        ("Timeout: [", r"(?s)not valid YAML.*line \d+"),
    ],
)
def test_a_bad_template_is_named(template, properties, message):
    with pytest.raises(FunctionError, match=message) as raised:
        sam.sources(template(properties), {})

    assert "template.yaml" in str(raised.value)


@pytest.fixture(scope="module")
def sandboxes():
    with closing(Sandboxes()) as sandboxes:
        yield sandboxes


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ("Handler: broken.handler", "(?s)Main.*No module named 'absent'"),
        ("Handler: missing.handler", "(?s)Main.*No module named 'missing'"),
        ("Handler: app.other", "Main.*no function 'other'"),
        ("Handler: app", "module.function"),
        ("FunctionName: dev-target", "registered twice.*Target.*Main"),
    ],
)
def test_a_handler_that_cannot_load_stops_start_up(template, write, sandboxes, properties, message):
    write("app.py", "def handler(event, context): ...")
    write("broken.py", "import absent")

    with pytest.raises(FunctionError, match=message):
        sandboxes.discover(sam.sources(template(properties), {}))


def test_options_from_the_decorator_add_to_the_templates(template, write, sandboxes):
    code = "from durable_admin import durable_function\nhandler = durable_function(lambda e, c: 1, name='x', {})"
    write("app.py", code.format("timeout=1, idempotency_key='id'"))

    spec = sandboxes.discover(sam.sources(template("DurableConfig: {}"), {}))["Main", "$LATEST"].spec

    assert (spec.timeout, spec.idempotency_key) == (30, "id")


APP = """
    import os
    import boto3
    from aws_durable_execution_sdk_python import durable_execution
    import helper, layered

    AT_IMPORT = [os.environ[name] for name in ("COLOUR", "AWS_LAMBDA_FUNCTION_NAME")]
    REGION = boto3.Session().region_name

    @durable_execution
    def handler(event, context):
        invoked = [context.invoke(name, event) for name in os.environ["TARGETS"].split()]
        return [*AT_IMPORT, REGION, helper.FOLDER, open("data.txt").read(), layered.NAME, *invoked]
"""
TEMPLATE = """
    Parameters: {Colour: {Type: String, Default: red}}
    Globals:
      Function: {Runtime: python3.13, Handler: app.handler, Layers: [!Ref Layer]}
    Resources:
      Layer: {Type: AWS::Serverless::LayerVersion, Properties: {ContentUri: layer}}
      One:
        Type: AWS::Serverless::Function
        Properties: &durable
          CodeUri: one/
          DurableConfig: {ExecutionTimeout: 600}
          Environment:
            Variables: {COLOUR: !Ref Colour, TARGETS: !Sub "${Two.Arn}:$LATEST ${Inline} ${Nested} ${Shadowing}"}
      Two:
        Type: AWS::Serverless::Function
        Properties: {<<: *durable, CodeUri: two, Environment: {Variables: {COLOUR: green, TARGETS: ""}}}
      Inline:
        Type: AWS::Serverless::Function
        Properties: {InlineCode: "def handler(event, context): return context.function_name"}
      Nested: {Type: AWS::Serverless::Function, Properties: {Handler: package/module.handler}}
      Shadowing: {Type: AWS::Serverless::Function, Properties: {CodeUri: package, Handler: queue.handler}}
"""


def test_each_function_sees_its_own_code_and_environment(launch, write):
    for folder in ("one", "two"):
        write(f"stack/{folder}/app.py", APP)
        write(f"stack/{folder}/helper.py", f"FOLDER = {folder!r}")
        write(f"stack/{folder}/data.txt", f"data of {folder}")
    write("stack/layer/python/lib/python3.13/site-packages/layered.py", "NAME = 'layer'")
    write("stack/package/module.py", "from .queue import handler")
    write("stack/package/queue.py", "def handler(event, context): return __name__.partition('_')[0]")
    write("stack/template.yaml", TEMPLATE)
    region = {"AWS_REGION": "", "AWS_DEFAULT_REGION": ""}
    launch("up", "--template", "stack/template.yaml", "--parameter", "Colour=blue", environment=region)

    *own, two, inline, nested, shadowing = Run.start("One").ended().result

    assert own == ["blue", "One", "us-east-1", "one", "data of one", "layer"]
    assert two == ["green", "Two", "us-east-1", "two", "data of two", "layer"]
    assert (inline, nested, shadowing) == ("Inline", "package.queue", "queue")
