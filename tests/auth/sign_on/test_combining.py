"""Several groups give all that each of them gives, and nothing that none of them does."""

from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from executions.auth.combining import combine
from executions.auth.principal import Permission, Principal
from executions.models import Callback, Role

CALLBACKS = [Callback(function=function, group=group) for function, group in product("abz", ("", "x", "y"))]


def grant(role, functions=None, sees_data=True, groups=""):
    return Principal("someone", role, functions and frozenset(functions), sees_data, frozenset(groups))


def allowed(accesses):
    found = set()
    for who in accesses:
        for permission, function, data in product(Permission, "abz", {False, who.sees_data}):
            # Who may answer depends on their groups, so it is asked of each callback below.
            if who.may(permission) and who.covers(function) and permission is not Permission.ANSWER:
                found.add((permission, function, data))
        for callback in CALLBACKS:
            if who.may_answer(callback):
                found.add(("answer", callback.function, callback.group))
            if who.sees_callback(callback):
                found.update(("see", callback.function, callback.group, data) for data in (False, who.sees_data))
        if who.is_unlimited_admin:
            found.add("manage access")
    return found


grants = st.builds(
    grant,
    st.sampled_from(Role.values),
    st.sampled_from([None, "a", "b", "ab"]),
    st.booleans(),
    st.sampled_from(["", "x", "y"]),
).filter(lambda each: not (each.role == "viewer" and each.groups))


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(grants, max_size=4))
def test_combining_neither_widens_nor_loses(given_grants):
    combined = combine(given_grants)
    assert allowed(combined) == allowed(given_grants)
    assert combine(reversed(given_grants)) == combined


def test_the_usual_combinations_need_no_switching():
    assert combine([grant("operator", "a"), grant("operator", "b")]) == [grant("operator", "ab")]
    assert combine([grant("viewer"), grant("admin")]) == [grant("admin")]
    assert combine([grant("operator"), grant("approver", groups="x")]) == [grant("operator", groups="x")]
    (viewer,) = combine([grant("viewer"), grant("approver", groups="x")])
    assert (viewer.role, viewer.may_answer(Callback(function="a", group="x"))) == ("viewer", True)


def test_a_strong_role_does_not_spread_to_another_groups_functions():
    assert combine([grant("viewer"), grant("operator", "a")]) == [grant("operator", "a"), grant("viewer")]
