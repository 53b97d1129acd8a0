import pytest

from executions.models import Execution
from executions.queries import paging


@pytest.mark.parametrize("order", ["-id", ("status", "-id")])
@pytest.mark.parametrize("large", [(), ("error_message",)])
def test_previous_walks_back_through_the_same_pages(shop, order, large):
    for plan in ("fail", "succeed", "fail", "fail", "succeed", "fail", "succeed"):
        shop.order(plan)

    def page(cursor):
        return paging.page(Execution.objects.all(), order, cursor, 2, large=large)

    pages = [page(None)]
    while pages[-1].next:
        pages.append(page(pages[-1].next))
    assert [len(each.items) for each in pages] == [2, 2, 2, 1]
    current = pages[-1]
    for expected in pages[-2::-1]:
        later, current = current, page(current.previous)
        assert current.items == expected.items
        assert page(current.next).items == later.items
    assert current.previous is None


def test_a_page_that_has_emptied_still_leads_back(shop):
    oldest, _, _ = (shop.order() for _ in range(3))
    first = paging.page(Execution.objects.all(), "-id", None, 2)
    rows = Execution.objects.exclude(id=oldest.id)
    emptied = paging.page(rows, "-id", first.next, 2)
    assert emptied.items == []
    assert paging.page(rows, "-id", emptied.previous, 2).items == first.items
