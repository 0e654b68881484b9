"""A seeded few of the inputs of benchmarks/fuzz.py."""

import fuzz
import pytest


@pytest.mark.parametrize("parser", fuzz.PARSERS)
def test_any_input_gives_a_result_or_a_refusal(parser):
    refused, _, failures = fuzz.fuzz(parser, 300)
    assert not failures and 0 < refused < 300
