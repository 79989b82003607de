"""The short form of `benchmarks/trials/histories.py`, with a history for each mix of settings."""

import pytest

from tests.harness.histories import History


@pytest.mark.parametrize("seed", [mix + 32 * (mix * 7 // 5 % 4) for mix in range(32)])
def test_the_counts_and_the_documents_follow_the_plain_rule(tmp_path, seed):
    History(tmp_path, seed).play(steps=6)


def test_an_undo_after_a_restore_frees_the_key_that_an_equal_record_blocks(tmp_path):
    History(tmp_path, 546).play()
