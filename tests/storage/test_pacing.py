import pytest

from stoker.storage.maintenance.pacing import Pace


def test_a_query_rests_once_it_has_been_costly_twice_in_a_row():
    pace = Pace(longest_rest=30)
    rests = [pace.rest(cost) for cost in (0.0001, 0.05, 0.0001, 0.05, 0.1, 5, 5)]
    assert rests == pytest.approx([0, 0, 0, 0, 10, 20, 30])
    assert not pace.is_ready
    pace.reset()
    assert pace.is_ready
