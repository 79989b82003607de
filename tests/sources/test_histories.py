"""The short form of `benchmarks/histories.py`: one history for each mix of settings."""

import pytest

from tests.harness.histories import History


@pytest.mark.parametrize("seed", range(32))
def test_the_counts_follow_the_plain_rule(tmp_path, seed):
    History(tmp_path, seed).play(steps=6)
