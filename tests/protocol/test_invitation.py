from random import Random

import pytest

from headway.model.errors import Invalid
from headway.protocol import invitation
from tests.model.fuzzing import accepted, near_misses

SAMPLE = invitation.Invitation(("tcp://192.0.2.1:7117",), "p" * 40, "s" * 40, 1_800_000_000, True)


def test_a_token_survives_being_pasted():
    token = SAMPLE.token()
    for pasted in (token, f" {token}\r\n", f"{token[:70]}\n{token[70:]}"):
        assert invitation.read(pasted) == SAMPLE


def test_a_token_that_is_cut_short_anywhere_is_refused():
    token = SAMPLE.token()
    for length in range(len(token)):
        with pytest.raises(Invalid, match="not a complete token"):
            invitation.read(token[:length])


def test_near_misses_are_refused_or_whole():
    for _, found in accepted(invitation.read, near_misses([SAMPLE.token()], Random(1), 2000)):
        assert invitation.read(found.token()) == found
