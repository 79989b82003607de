import pytest

from glove_stream.sources.fingerprint import SHORT, Hasher, digest_of, fingerprint_of


@pytest.mark.parametrize("length", [0, 1, SHORT - 1, SHORT, SHORT + 1, 3 * SHORT])
def test_a_whole_text_has_the_fingerprint_of_its_characters_one_by_one(length):
    text, hasher = ("aé\udc80\n😀" * length)[:length], Hasher()
    for character in text:
        hasher.feed(character)
    assert fingerprint_of(text) == hasher.fingerprint()
    assert digest_of(text) == hasher.digest
