from keepsight_trackers import TRACKERS
from tests.footage import assert_refused, keepsight


def test_every_tracker_is_listed():
    lines = keepsight("trackers").stdout.splitlines()[1 : len(TRACKERS) + 1]
    assert [line.split()[0] for line in lines] == list(TRACKERS)
    assert sum("(the default)" in line for line in lines) == 1


def test_a_trackers_options_are_shown_as_set_takes_them():
    shown = keepsight("trackers", "eco-hc").stdout
    for option in TRACKERS["eco-hc"].options.describe():
        assert f"{option.name}={option.default}  ({option.allowed})" in shown


def test_an_unknown_tracker_is_refused_with_the_choices():
    assert_refused(keepsight("trackers", "csrt"), "csrt", "eco-hc")
