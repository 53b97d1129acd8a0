import executions.models.fields
import executions.models.payload_fields
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('executions', '0021_pending_telemetry'),
    ]

    operations = [
        migrations.CreateModel(
            name='EncryptionKey',
            fields=[
                ('id', models.CharField(max_length=8, primary_key=True, serialize=False)),
                ('state', models.CharField(choices=[('active', 'Active'), ('retiring', 'Retiring'), ('retired', 'Retired')], default='active', max_length=8)),
                ('wrapped_secret', models.TextField()),
                ('added_at', models.DateTimeField()),
                ('converted_at', models.DateTimeField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name='event',
            name='payload_event',
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name='operation',
            name='result_event',
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name='searchfield',
            name='encrypted_value',
            field=executions.models.fields.EncryptedTextField(null=True),
        ),
        migrations.AddField(
            model_name='signal',
            name='data_event',
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name='signal',
            name='encrypted_signal_id',
            field=executions.models.fields.EncryptedTextField(null=True),
        ),
        migrations.AddField(model_name="execution", name="trace_context", field=models.TextField(null=True)),
        # The columns stay as they are. Told of a new class, SQLite would copy each table.
        migrations.SeparateDatabaseAndState(state_operations=[
        migrations.AlterField(
            model_name='callback',
            name='approval',
            field=executions.models.fields.EncryptedJsonField(null=True),
        ),
        migrations.AlterField(
            model_name='callback',
            name='comment',
            field=executions.models.fields.EncryptedTextField(default=''),
        ),
        migrations.AlterField(
            model_name='event',
            name='details',
            field=executions.models.fields.EncryptedJsonField(null=True),
        ),
        migrations.AlterField(
            model_name='event',
            name='error',
            field=executions.models.fields.EncryptedJsonField(null=True),
        ),
        migrations.AlterField(
            model_name='event',
            name='payload',
            field=executions.models.payload_fields.PayloadField(null=True),
        ),
        migrations.AlterField(
            model_name='execution',
            name='concurrency_digest',
            field=executions.models.fields.DigestField(max_length=32, null=True),
        ),
        migrations.AlterField(
            model_name='execution',
            name='concurrency_key',
            field=executions.models.fields.EncryptedTextField(db_default='', default=''),
        ),
        migrations.AlterField(
            model_name='execution',
            name='error_message',
            field=executions.models.fields.EncryptedTextField(default=''),
        ),
        migrations.AlterField(
            model_name='execution',
            name='pause_reason',
            field=executions.models.fields.EncryptedTextField(default=''),
        ),
        migrations.AlterField(
            model_name='execution',
            name='progress',
            field=executions.models.fields.EncryptedTextField(null=True),
        ),
        migrations.AlterField(
            model_name='execution',
            name='scheduler_error',
            field=executions.models.fields.EncryptedTextField(default=''),
        ),
        migrations.AlterField(
            model_name='idempotencykey',
            name='digest',
            field=executions.models.fields.DigestField(max_length=64),
        ),
        migrations.AlterField(
            model_name='idempotencykey',
            name='fingerprints',
            field=executions.models.fields.EncryptedJsonField(null=True),
        ),
        migrations.AlterField(
            model_name='idempotencykey',
            name='key',
            field=executions.models.fields.EncryptedTextField(default=''),
        ),
        migrations.AlterField(
            model_name='idempotencykey',
            name='result',
            field=executions.models.fields.EncryptedTextField(null=True),
        ),
        migrations.AlterField(
            model_name='idempotencykey',
            name='unstored',
            field=executions.models.fields.EncryptedTextField(default=''),
        ),
        migrations.AlterField(
            model_name='job',
            name='halt_reason',
            field=executions.models.fields.EncryptedTextField(default=''),
        ),
        migrations.AlterField(
            model_name='job',
            name='options',
            field=executions.models.fields.EncryptedJsonField(default=dict),
        ),
        migrations.AlterField(
            model_name='job',
            name='parameters',
            field=executions.models.fields.EncryptedJsonField(null=True),
        ),
        migrations.AlterField(
            model_name='job',
            name='reason',
            field=executions.models.fields.EncryptedTextField(default=''),
        ),
        migrations.AlterField(
            model_name='jobitem',
            name='detail',
            field=executions.models.fields.EncryptedTextField(default=''),
        ),
        migrations.AlterField(
            model_name='limitqueue',
            name='id',
            field=executions.models.fields.DigestField(max_length=32, primary_key=True, serialize=False),
        ),
        migrations.AlterField(
            model_name='logline',
            name='message',
            field=executions.models.fields.EncryptedTextField(),
        ),
        migrations.AlterField(
            model_name='logline',
            name='replay_key',
            field=executions.models.fields.DigestField(max_length=32, null=True),
        ),
        migrations.AlterField(
            model_name='operation',
            name='error',
            field=executions.models.fields.EncryptedJsonField(null=True),
        ),
        migrations.AlterField(
            model_name='operation',
            name='options',
            field=executions.models.fields.EncryptedJsonField(null=True),
        ),
        migrations.AlterField(
            model_name='operation',
            name='result',
            field=executions.models.payload_fields.PayloadField(null=True),
        ),
        migrations.AlterField(
            model_name='requestreceipt',
            name='digest',
            field=executions.models.fields.DigestField(max_length=64),
        ),
        migrations.AlterField(
            model_name='schedule',
            name='input',
            field=executions.models.fields.EncryptedTextField(null=True),
        ),
        migrations.AlterField(
            model_name='searchfield',
            name='folded_digest',
            field=executions.models.fields.DigestField(max_length=32, null=True),
        ),
        migrations.AlterField(
            model_name='searchfield',
            name='value',
            field=executions.models.fields.HashedTextField(),
        ),
        migrations.AlterField(
            model_name='searchtrace',
            name='digest',
            field=executions.models.fields.DigestField(max_length=32),
        ),
        migrations.AlterField(
            model_name='searchtrace',
            name='folded_digest',
            field=executions.models.fields.DigestField(max_length=32),
        ),
        migrations.AlterField(
            model_name='signal',
            name='data',
            field=executions.models.payload_fields.SignalDataField(null=True),
        ),
        migrations.AlterField(
            model_name='signal',
            name='signal_id',
            field=executions.models.fields.HashedTextField(null=True),
        ),
        migrations.AlterField(
            model_name='tick',
            name='detail',
            field=executions.models.fields.EncryptedTextField(default=''),
        ),
        migrations.AlterField(
            model_name='turn',
            name='queue',
            field=executions.models.fields.DigestField(max_length=32),
        ),
]),
    ]
