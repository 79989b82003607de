import pytest

import glove_stream
from glove_stream.errors import RefusedError
from glove_stream.pipeline.commands.backup import back_up
from glove_stream.pipeline.commands.messages import Forget
from glove_stream.service.oneshot import restore
from tests.support import ignore_progress, slow_counts

TABLE = "text,customer,shop\na b,secret7,1\nc d,bob,1.0\ne f,secret7,2\ng h,,2\n"


@pytest.fixture
def tagged(site):
    site.configure(input={"tags": ["customer", "shop"]})
    site.write("a.csv", TABLE)
    site.write("b.jsonl", '{"text": "i j", "customer": ["bob", "secret7"], "shop": 2}\n')
    site.write("c.txt", "k l\n")
    return site.once()


def forget(site, *tags, undo=False):
    return site.submit(Forget([], [], [], undo, where=[*tags]))


def test_all_documents_of_a_customer_are_forgotten_and_stay_out(tagged):
    back_up(tagged.settings, tagged.folder / "backup")
    answer = tagged.run("forget", "--where", "Customer=secret7").stdout
    assert "forgot 3 documents" in answer and '2 counted documents have no tag "Customer"' in answer
    tagged.append("a.csv", "m n,bob,3\n")
    left = slow_counts(["c d", "g h", "k l", "m n"])
    assert tagged.once().counts() == left
    restore(tagged.settings, tagged.folder / "backup", ignore_progress)
    assert tagged.once().counts() == left and not tagged.faults()
    assert b"secret7" not in (tagged.state / "store" / "data.mdb").read_bytes()
    forget(tagged, "customer=secret7", undo=True)
    assert tagged.once().counts() == left | slow_counts(["a b", "e f", "i j"])


def test_several_fields_narrow_the_choice(tagged):
    forget(tagged, "customer=bob", "customer=secret7", "shop=1")
    assert tagged.counts() == slow_counts(["e f", "g h", "i j", "k l"])


@pytest.mark.parametrize(
    ("tag", "message"), [("shop=9", "no document has"), ("shop>=1", "not a tag")]
)
def test_a_tag_that_no_document_has_is_refused(tagged, tag, message):
    with pytest.raises(RefusedError, match=message):
        forget(tagged, tag)


def test_an_update_has_tags(site):
    stream = glove_stream.Stream(site.folder)
    stream.update(["a b", "c d"], tags={"venue": "acl", "year": 2020})
    stream.update(["e f"], tags={"venue": "icml"})
    forget(site, "venue=acl")
    assert site.counts() == slow_counts(["e f"])


def test_tags_go_with_expired_text(site):
    stream = glove_stream.Stream(site.folder, keep_days=2)
    for day in range(1, 10):
        stream.update(["a b"], date=f"2020-01-0{day}", tags={"day": day})
    with site.store() as (_, txn):
        assert txn.size("tags") == 2 * 3
