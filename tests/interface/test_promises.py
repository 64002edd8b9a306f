"""A program that follows the manual of any release keeps working."""

from tests.interface import surface


def test_all_that_the_manual_has_shown_is_listed_and_still_there(site):
    offered, promised = surface.offered(site), surface.promised()
    assert sorted(promised - offered) == []
    assert sorted(surface.shown(offered) - promised) == [], "run python -m tests.interface.surface"
