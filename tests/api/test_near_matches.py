from tests.support.api import Api


def test_a_search_names_the_values_that_differ_only_in_case(engine):
    engine.function(lambda event, context: None, name="bill", search=["who"])
    engine.complete("bill", {"who": "aB3"})
    found = Api("viewer").get("/executions", q="who=ab3").data
    assert (found["items"], found["near_matches"]) == ([], ["who=aB3"])
    for narrowed in (Api("viewer", sees_data=False), Api("viewer", functions=["other"])):
        assert narrowed.get("/executions", q="who=ab3").data["near_matches"] == []
