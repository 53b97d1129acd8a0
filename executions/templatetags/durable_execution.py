from django import template

from executions.formats import error_names

register = template.Library()
register.filter("error_name", error_names.short)
