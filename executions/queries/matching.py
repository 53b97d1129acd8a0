"""What the text in the search box finds, and other filters that take care to stay fast among millions."""

import re
from itertools import islice
from typing import Any
from uuid import UUID

from django.db.models import CharField, Exists, F, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Cast, Lower, Replace, StrIndex
from django.db.models.lookups import Exact, GreaterThan, IContains

from executions.engine.flow import concurrency_keys
from executions.engine.starting.search_fields import search_text, spellings
from executions.errors import Invalid
from executions.models import Execution, Function, FunctionVersion, LogLine, SearchField, encryption
from executions.models.execution import ExecutionQuerySet
from executions.models.fields import escape

_MOST_NEAR_MATCHES = 10
_MOST_LOG_MATCHES = 10_000  # when they are encrypted
_ARN = re.compile(r"arn:.*/([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})", re.IGNORECASE)
# The conditions of the indexes in migration 0002. A generated name is the id, and is found as one.
_GENERATED_NAME: "Exact[Any]" = Exact(Replace("name", Value("-")), Replace(Cast("id", CharField()), Value("-")))
_HAS_ERROR = ~Q(error_type="") | ~Q(error_message="")


class _Holds(IContains):
    """`icontains` as ILIKE. Django's UPPER(column) LIKE would use neither the column's index nor its statistics."""

    def as_postgresql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        column, _ = compiler.compile(self.lhs)
        pattern, parameters = self.process_rhs(compiler, connection)
        return f"{column} ILIKE {pattern}", list(parameters)


def functions_named(name: str) -> list[str]:
    """The function with this name or, if there is none, those that differ from it only in case."""
    alike = list(Function.objects.filter(name__iexact=name).values_list("name", flat=True))
    return alike if alike and name not in alike else [name]


def on_version(rows: ExecutionQuerySet, version: str, functions: list[str]) -> ExecutionQuerySet:
    """An old version's executions are all old. Told where they begin, the planner does not wade through the newer."""
    # A range of one value, in that order, leaves it no index but the version's own.
    own = Execution.objects.filter(function=OuterRef("function"), version__range=(version, version))
    newest = Subquery(own.order_by("-version", "-id").values("id")[:1])
    known = FunctionVersion.objects.filter(Q(function__in=functions) if functions else Q(), version=version)
    last = max(filter(None, known.values_list(newest, flat=True)), default=None)
    return rows.filter(version=version, id__lte=last) if last else rows.none()


def with_concurrency_key(rows: ExecutionQuerySet, text: str) -> ExecutionQuerySet:
    if not encryption.keys():
        return rows.filter(concurrency_key=text)
    names = Function.objects.values_list("name", flat=True)
    return rows.filter(concurrency_digest__in=[concurrency_keys.digest(name, text) for name in names])


def log_lines(lines: QuerySet[LogLine], text: str) -> QuerySet[LogLine]:
    """Those of one execution's lines that hold this text, in any case."""
    if not encryption.keys():
        return lines.filter(message__icontains=text)
    wanted, rows = text.casefold(), lines.values_list("id", "message").iterator(200)
    ids = list(islice((line_id for line_id, message in rows if wanted in message.casefold()), _MOST_LOG_MATCHES + 1))
    if len(ids) > _MOST_LOG_MATCHES:
        raise Invalid(f"Over {_MOST_LOG_MATCHES:,} log lines hold this text. Search for more of it, or choose a level.")
    return lines.filter(id__in=ids)


def search(rows: ExecutionQuerySet, text: str, *, sees_data: bool) -> ExecutionQuerySet:
    if arn := _ARN.fullmatch(text):
        return rows.filter(id=UUID(arn[1]))
    if sees_data and (asked := _fields_and_values(text)):
        fields, values = {field for field, _ in asked}, {same for pair in asked for same in spellings(*pair)[0]}
        return rows.filter(id__in=SearchField.objects.filter(field__in=fields, value__in=values).values("execution_id"))

    found = _name_holds(escape(text)) & ~Q(_GENERATED_NAME)
    if re.fullmatch(r"[0-9a-f]{8,32}", digits := text.replace("-", "").lower()):
        found |= Q(id__range=(UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))))
    if sees_data:
        found |= _HAS_ERROR & _error_holds(escape(text))
    return rows.filter(found)


def near_matches(rows: ExecutionQuerySet, text: str, *, sees_data: bool) -> list[str]:
    """Searches for the values among `rows` that differ only in case from the one in `field=value`."""
    asked = _fields_and_values(text.strip()) if sees_data else []
    alike = sorted({(field, other) for field, value in asked for other in spellings(field, value)[1]})
    visible = SearchField.objects.filter(Exists(rows.filter(id=OuterRef("execution_id"))))
    found = (f"{field}={value}" for field, value in alike if visible.filter(field=field, value=value).exists())
    return list(islice(found, _MOST_NEAR_MATCHES))


def _fields_and_values(text: str) -> list[tuple[str, str]]:
    """What `field=value` may mean, with and without quotes around the value. Nothing for any other text."""
    field, equals, value = text.partition("=")
    values = {search_text(value), search_text(value.strip().strip("\"'"))}
    return [(name, each) for name in _declared(field.strip()) for each in values] if equals else []


def _name_holds(text: str) -> Q:
    # In order-48213 the word is in most names, and only slows the index down. It is asked for the number alone.
    rare = max((word for word in re.findall(r"[^\W_]{5,}", text) if not word.isalpha()), key=len, default=text)
    return Q(_Holds(F("name"), rare)) & Q(GreaterThan(StrIndex(Lower("name"), Value(text.lower())), 0))


def _error_holds(text: str) -> Q:
    if encryption.keys():
        return Q(_Holds(F("error_type"), text))
    found = Q(_Holds(F("error_type"), text)) | Q(_Holds(F("error_message"), text))
    # As pages show an error, and so as it gets pasted.
    if whole := re.fullmatch(r"([\w.]+): (.+)", text):
        found |= Q(_Holds(F("error_type"), whole[1])) & Q(_Holds(F("error_message"), whole[2]))
    return found


def _declared(field: str) -> list[str]:
    """The search fields of this name, in any case. One that the code has since dropped is still in older rows."""
    declared = {name for names in FunctionVersion.objects.values_list("search", flat=True) for name in names}
    if field in declared or SearchField.objects.filter(field=field).exists():
        return [field]
    return [name for name in declared if name.lower() == field.lower()]
