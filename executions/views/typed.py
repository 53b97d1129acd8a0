"""Reading what people type into the pages' forms."""

import re

from django.http import QueryDict

from executions.errors import Invalid


def names(text: str) -> list[str]:
    return [name.strip() for name in re.split(r"[,\n]", text.removeprefix("\ufeff")) if name.strip()]


def new_password(form: QueryDict) -> str:
    if form.get("password1") != form.get("password2"):
        raise Invalid("The two passwords are not the same.")
    return form.get("password1", "")
