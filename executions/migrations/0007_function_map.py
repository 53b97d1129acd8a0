import executions.models.fields
from django.db import migrations, models

from executions.engine import places
from executions.models import Operation

_COLUMNS = ("id", "parent_id", "name", "type", "sub_type", "options")


def place_executions(apps, schema_editor):
    """Put the executions that wait or have failed on the map."""
    executions, operations = (apps.get_model("executions", name).objects for name in ("Execution", "Operation"))
    unplaced = executions.exclude(status="SUCCEEDED").exclude(current_id="").order_by("id")
    batch = unplaced
    while current := dict(batch.values_list("id", "current_id")[:400]):
        found, wanted = {}, set(current.values())
        while wanted:  # one level of ancestors at a time
            level = operations.filter(execution_id__in=current, id__in=wanted).values("execution_id", *_COLUMNS)
            found |= {(row["execution_id"], row["id"]): Operation(**row) for row in level}
            wanted = {row["parent_id"] for row in level} - {""}
        by_place = {}
        for execution_id, operation_id in current.items():
            if operation := found.get((execution_id, operation_id)):
                place = places.of(operation, lambda parent_id: found.get((execution_id, parent_id)))
                by_place.setdefault(place, []).append(execution_id)
        for place, ids in by_place.items():
            executions.filter(id__in=ids).update(current_place=place)
        batch = unplaced.filter(id__gt=max(current))


class Migration(migrations.Migration):

    dependencies = [
        ('executions', '0006_search_field_digest'),
    ]

    operations = [
        migrations.CreateModel(
            name='OutlineTally',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('function', models.CharField(max_length=140)),
                ('version', models.CharField(max_length=16)),
                ('period', models.CharField(max_length=3)),
                ('starts_at', models.DateTimeField()),
                ('outline', executions.models.fields.JsonTextField()),
            ],
            options={
                'indexes': [models.Index(fields=['period', 'starts_at'], name='durable_outline_age')],
                'constraints': [models.UniqueConstraint(fields=('function', 'period', 'starts_at', 'version'), name='durable_outline')],
            },
        ),
        migrations.RunPython(place_executions, migrations.RunPython.noop),
    ]
