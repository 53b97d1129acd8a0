from django import template

from executions.queries import signals

register = template.Library()
register.filter(signals.mailbox)
register.filter(signals.is_listening)
