from django import template

from executions.queries import error_names

register = template.Library()
register.filter("error_name", error_names.short)
