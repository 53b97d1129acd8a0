"""What is selected, open and paged lives in the address, so a view can be shared and a refresh keeps it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import urlencode

from django.http import QueryDict

from executions.queries.timeline import Folding, key

_KEY = re.compile(r"[0-9a-f]{1,8}")
_PAGE = re.compile(r"([0-9a-f]{1,8})-([0-9]{1,9})")
_MOST_REMEMBERED = 100


@dataclass(frozen=True)
class Address:
    folding: Folding
    selected: str | None  # None leaves the choice to the page; "" is none at all

    @classmethod
    def read(cls, query: QueryDict) -> "Address":
        def keys(name: str) -> frozenset[str]:
            return frozenset(_KEY.findall(query.get(name, ""))[:_MOST_REMEMBERED])

        pages = {found: int(offset) for found, offset in _PAGE.findall(query.get("page", ""))[:_MOST_REMEMBERED]}
        selected = query.get("op")
        return cls(Folding(keys("open"), keys("closed"), pages), selected and selected.strip())

    def selecting(self, operation_id: str) -> str:
        return f"?op={operation_id}{self._folded}"

    def toggling(self, operation_id: str, *, is_open: bool) -> str:
        folding, one = self.folding, {key(operation_id)}
        if is_open:
            return self._with(replace(folding, opened=folding.opened - one, closed=folding.closed | one))
        return self._with(replace(folding, opened=folding.opened | one, closed=folding.closed - one))

    def paging(self, parent_id: str, offset: int | None) -> str:
        """With no offset, back to the summary."""
        pages = {found: at for found, at in self.folding.pages.items() if found != key(parent_id)}
        return self._with(replace(self.folding, pages=pages if offset is None else pages | {key(parent_id): offset}))

    def _with(self, folding: Folding) -> str:
        selection = "" if self.selected is None else urlencode({"op": self.selected})
        return "?" + (selection + Address(folding, None)._folded).removeprefix("&")

    @cached_property
    def _folded(self) -> str:
        folding = self.folding
        pages = [f"{found}-{offset}" for found, offset in folding.pages.items()]
        lists = {"open": sorted(folding.opened), "closed": sorted(folding.closed), "page": pages}
        return "".join(f"&{name}={'.'.join(items)}" for name, items in lists.items() if items)
