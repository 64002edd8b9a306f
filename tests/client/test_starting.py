"""A client starts its personal cluster."""

import os
from pathlib import Path

import pytest

import headway


def test_a_failure_to_start_comes_as_the_error_that_it_is(new_site):
    site = new_site()
    os.makedirs(site.home.path)
    Path(site.home.config).write_text("[scheduler]\nordre = 1")
    with pytest.raises(headway.Invalid) as caught:
        site.api.submit(["true"])
    assert (caught.value.code, caught.value.hint) == ("bad-config", "Did you mean 'order'?")
