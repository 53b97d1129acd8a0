from executions.functions import sam
from executions.services import schedules
from tests.support.runs import ADMIN

TEMPLATE = """
Parameters:
  Hour: {Type: String, Default: 1}
Resources:
  Table: {Type: AWS::DynamoDB::Table}
  report:
    Type: AWS::Serverless::Function
    Properties:
      Runtime: python3.13
      Handler: app.handler
      Events:
        Mondays:
          Type: Schedule
          Properties: {Schedule: !Sub "cron(0 ${Hour} ? * 2 *)", Enabled: false}
        Window:
          Type: ScheduleV2
          Properties:
            ScheduleExpression: rate(50 minutes)
            StartDate: 2040-01-02T01:05:00Z
            EndDate: "2040-01-02T02:00:00.000Z"
            Input: '{"time": "<aws.scheduler.scheduled-time>", "kind": "window"}'
        Once:
          Type: ScheduleV2
          Properties: {ScheduleExpression: "at(2040-01-02T03:30:00)", ScheduleExpressionTimezone: Europe/Paris}
        Unknown:
          Type: Schedule
          Properties: {Schedule: rate(1 hour), Input: !Sub '{"table": "${Table}"}'}
        Wrong:
          Type: Schedule
          Properties: {Schedule: "cron(0 25 * * ? *)"}
"""


def test_a_templates_schedules_begin_paused_and_then_run_as_on_aws(world, tmp_path, caplog):
    (tmp_path / "template.yaml").write_text(TEMPLATE)
    (source,) = sam.sources(str(tmp_path / "template.yaml"), {})

    assert "the schedule Mondays, cron(0 1 ? * 2 *), begins paused, because it may still be firing" in caplog.text
    assert "Unknown is skipped: Table is not" in caplog.text
    assert "Wrong is skipped: 'cron(0 25 * * ? *)' is not a schedule: its hour field" in caplog.text
    assert "event sources do not run here" not in caplog.text

    world.worker(report=source.options["schedule"]).delete()
    assert [(row.name, row.next_tick) for row in world.schedules] == [(n, None) for n in ("Mondays", "Window", "Once")]
    for schedule in world.schedules:
        schedules.resume(ADMIN, schedule.id)
    revisions = [schedule.revision for schedule in world.schedules]
    world.scheduler()
    world.worker(report=source.options["schedule"])
    world.passes(hours=5)

    assert [schedule.revision for schedule in world.schedules] == revisions
    assert world.ran == ["01:00", "01:05", "01:55", "02:30"]
    assert (world.inputs[0]["source"], world.inputs[0]["detail-type"]) == ("aws.events", "Scheduled Event")
    assert world.inputs[1] == {"time": "2040-01-02T01:05:00Z", "kind": "window"}
