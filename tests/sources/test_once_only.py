"""The table of "What counts" in docs/identity.md, row by row."""

import bz2
import gzip
import json
import os
import random

import pytest

from glove_stream.sources.files import reading
from glove_stream.text.formats import prose
from glove_stream.text.formats.reader import hash_of
from glove_stream.text.tokens import splitter
from glove_stream.text.tokens.scan import scan_raw
from tests.support import random_lines, slow_counts


def text_of(seed, lines=40):
    return "\n".join(random_lines(random.Random(seed), lines)) + "\n"


def counts_of(*texts):
    return slow_counts(line for text in texts for line in text.split("\n"))


A, B, C = map(text_of, range(3))


def test_renames_copies_and_touches_add_nothing(site):
    site.write("a.txt", A)
    site.write("twin.txt", A)
    version = site.once().snapshot().version
    (site.input / "a.txt").rename(site.input / "renamed.txt")
    os.utime(site.input / "twin.txt")
    site.write("sub/again.gz", gzip.compress(A.replace("\n", "\r\n").encode()))
    assert site.once().counts() == counts_of(A)
    assert (site.status().files, site.snapshot().version) == (1, version)


def test_a_copy_sent_after_the_original_is_gone_adds_nothing(site):
    path = site.write("a.txt", A)
    site.once()
    path.unlink()
    site.once().write("b.txt", A)
    assert site.once().counts() == counts_of(A)


def test_new_text_counts_whatever_its_time_size_or_path(site):
    path = site.write("a.txt", A)
    site.once()
    before, same_size = path.stat(), A[:-9] + "zzzz zzz\n"
    path.write_text(same_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    os.utime(site.write("old.txt", B), (0, 0))
    assert site.once().counts() == counts_of(A, same_size.splitlines()[-1], B)


def test_unrelated_files_that_share_lines_count_them_all(site):
    lines = A.splitlines(keepends=True)
    texts = [
        A,
        "".join(lines[::-1]),
        "".join(lines[:12]) + B,
        "ice cold\n",
        "ice cold\nsteam hot\n",
    ]
    for number, text in enumerate(texts):
        site.write(f"{number}.txt", text)
        site.once()
    assert site.counts() == counts_of(*texts)


def test_a_file_made_of_known_ones_adds_only_the_rest(site):
    site.write("a.txt", A)
    site.write("b.txt", B)
    site.once().write("all.txt", "a title\n" + B + A + "the end\n")
    assert site.once().counts() == counts_of(A, B, "a title\nthe end")


def test_an_append_parses_only_what_it_adds(site, monkeypatch):
    site.write("app.log", A)
    site.once().append("app.log", "one more\n")
    parsed = []
    monkeypatch.setattr(prose, "hash_of", lambda *given: parsed.append(given[0]) or hash_of(*given))
    assert site.once().counts() == counts_of(A, "one more") and parsed == ["one more"]


def test_a_trimmed_log_counts_each_line_that_it_gains_however_often_it_has_had_it(site):
    site.write("app.log", "ping pong\n" * 5 + A)
    site.once().write("app.log", A)
    site.once().append("app.log", "ping pong\n" * 2)
    assert site.once().counts() == counts_of(A, "ping pong\n" * 7)


def test_no_record_is_taken_for_known_on_a_near_match(site):
    def export(texts):
        records = [{"d": "n/a", "text": "bad"}] + [{"d": "2020-01-01", "text": t} for t in texts]
        return "".join(json.dumps(record) + "\n" for record in records)

    site.configure(input={"date_field": "d"})
    texts = [f"record w{number}" for number in range(2000)]
    site.write("export.jsonl", export(texts))
    site.once().write("export.jsonl", export([*texts[:-3], "fresh news"]))
    assert site.once().counts() == slow_counts([*texts, "fresh news"])


@pytest.mark.parametrize(
    "name", [".a.txt.Xy12Zq", "a.txt~", "#a.txt#", ".a.swp", "a.part", "a.TMP", ".~tmp~/a.txt"]
)
def test_temporaries_are_passed_over_until_renamed(site, name):
    path = site.write(name, A)
    assert site.once().counts() == {} and not site.rejections()
    path.rename(site.input / "a.txt")
    assert site.once().counts() == counts_of(A)


@pytest.mark.parametrize("seed", range(6))
def test_a_log_may_pause_at_any_byte(site, small_parts, seed):
    rng = random.Random(seed)
    lines = [line.replace("w1", "éḁ") for line in random_lines(rng, 60)]
    written = (
        [json.dumps({"text": line}, ensure_ascii=False) for line in lines] if seed % 2 else lines
    )
    data = "\r\n".join(written).replace("é", "e\u0301").encode()
    cuts = [0, 1, 3, *sorted(rng.sample(range(4, len(data)), 15)), len(data)]
    site.configure(training={"epochs": 1})
    site.write("empty.txt", "")  # a run fails if it has to set every file aside
    for number in range(len(cuts) - 1):
        site.append("feed.log", data[cuts[number] : cuts[number + 1]])
        site.once()
    status = site.status()
    assert site.counts() == slow_counts(lines)
    assert (status.files, status.skipped_records, status.rejected) == (1, 0, [])
    assert status.tokens == len(" ".join(lines).split())


@pytest.mark.parametrize("start", [A, "a short log\n"])
def test_a_rotated_log_adds_only_what_was_unread(site, start):
    log = site.write("app.log", start)
    site.once().append("app.log", B)
    log.rename(site.input / "app.log.1")
    site.write("app.log", C)
    assert site.once().counts() == counts_of(start, B, C)
    site.write("app.log.2.gz", gzip.compress((start + B).encode()))
    (site.input / "app.log.1").unlink()
    site.write("app.log.1", C + "last words\n")  # copied, then truncated in place
    log.write_text("fresh start\n")
    assert site.once().counts() == counts_of(start, B, C, "last words\nfresh start")


@pytest.mark.parametrize("pause", [10, 300, len(A) - 3])
def test_a_slow_second_copy_ends_up_adding_nothing(site, pause):
    site.write("a.txt", A)
    site.once().write("copy.txt", A[:pause])
    site.once().append("copy.txt", A[pause:])
    assert site.once().counts() == counts_of(A)
    assert site.status().files == 1


@pytest.mark.parametrize("order", [1, -1])
def test_an_older_copy_of_a_log_adds_nothing_in_either_order(site, order):
    for name, text in [("new.log", A + B), ("old.log", (A + B)[: len(A) + 50])][::order]:
        site.write(name, text)
        site.once()
    assert site.counts() == counts_of(A + B)


def test_a_truncated_archive_counts_once_it_is_complete(site):
    packed = gzip.compress(A.encode())
    site.write("a.gz", packed[:200])
    assert site.count_only().counts() == {}
    site.append("a.gz", packed[200:])
    assert site.once().counts() == counts_of(A) and not site.rejections()


def test_a_stop_in_the_middle_of_a_huge_file_resumes_there(site, small_parts):
    text = text_of(0, lines=4000)
    site.configure(training={"memory_mb": 1, "epochs": 1})
    site.write("huge.txt", text)

    site.count_only(batches=2)
    assert 0 < site.status().tokens < len(text.split())
    assert site.once().counts() == counts_of(text)


def test_any_file_name_will_do_and_input_is_left_untouched(site):
    names = [os.fsdecode(b"\xff\x1b[31m\n.txt"), "/".join(["long" * 50] * 4)]
    paths = [site.write(name, text) for name, text in zip(names, (A, B), strict=True)]
    before = [path.stat().st_ctime_ns for path in paths]
    assert site.once().counts() == counts_of(A, B)
    assert [path.stat().st_ctime_ns for path in paths] == before


@pytest.mark.parametrize("own_lines", [0, 2])
def test_an_older_copy_is_known_among_many_files_with_one_header(site, own_lines):
    header, older = text_of(9, 7), text_of(9, 7) + text_of(8, own_lines) + "w1 w2\n"
    others = [f"{header}other {number} is a little longer\n" for number in range(40)]
    for number, text in enumerate(others):
        site.write(f"{number}.txt", text)
    site.write("log.bak", older)
    site.once().write("log", older + B)
    site.once().write("log.bak", older)
    assert site.once().counts() == counts_of(*others, older + B)


def test_one_unfinished_line_after_a_shared_header_counts(site):
    texts = [A + "hello there", A + "hi", A + "hello you"]
    for number, text in enumerate(texts):
        site.write(f"{number}.txt", text)
        site.once()
    assert site.counts() == counts_of(A, "hello there", "hi", "hello you")


def test_a_short_text_stays_when_another_file_happens_to_start_like_it(site):
    site.write("1.txt", "no")
    site.write("2.txt", "ok then\n")
    site.write("long.txt", "ok then\n" + A)
    site.once()
    for name in ("1.txt", "2.txt"):
        (site.input / name).unlink()
    site.write("3.txt", "nothing happened today")
    site.once().append("long.txt", B)
    assert site.once().counts() == counts_of(
        "ok then", "ok then\n" + A + B, "nothing happened today"
    )
    assert site.status().tokens == len(f"no ok then ok then {A} {B} nothing happened today".split())


def test_a_copy_of_a_short_log_adds_nothing_after_the_log_has_grown(site):
    site.write("app.log", "just started\n")
    site.once().append("app.log", A)
    site.once().write("app.bak", "just started\n")
    assert site.once().counts() == counts_of("just started\n" + A)


@pytest.mark.parametrize("zeros", [300, 5000])
@pytest.mark.parametrize("written", [str, lambda line: json.dumps({"text": line})])
def test_a_log_that_was_truncated_under_its_writer_counts(site, small_parts, written, zeros):
    first, second = ("".join(written(line) + "\n" for line in t.splitlines()) for t in (A, B))
    site.write("app.log", "\0" * zeros + first)
    site.once().append("app.log", second)
    assert site.once().counts() == counts_of(A, B) and not site.status().skipped_records


@pytest.mark.parametrize("text", [A, "the cat sat\non the mat\n"], ids=["long", "short"])
def test_an_edit_counts_only_the_documents_that_changed(site, text):
    site.write("a.txt", text)
    site.once().write("a.txt", "xx " + text)
    assert site.once().counts() == counts_of(text, "xx " + text.partition("\n")[0])
    site.write("a.txt", text)
    before = site.counts()
    assert site.once().counts() == before


@pytest.mark.parametrize("on_edit", ["add", "replace"])
def test_a_long_line_is_known_stretch_by_stretch(site, small_parts, short_stretches, on_edit):
    site.configure(input={"on_edit": on_edit})
    line = text_of(0, 200).replace("\n", " ")
    for start in range(0, len(line), 2500):
        site.append("one.txt", line[start : start + 2500])
        site.count_only()
    site.write("older.txt", line[:3333])
    assert site.once().counts() == counts_of(line) and not site.faults()
    site.write("one.txt", "a title\n" + line)
    assert site.once().counts() == counts_of("a title", line)
    site.forget("one.txt")
    assert site.counts() == {} and not site.faults()


def test_small_files_count_the_same_in_bundles_as_one_by_one(site, other_site, monkeypatch):
    rng = random.Random(0)
    texts = [
        text_of(seed, rng.choice([1, 2, 9]))[: rng.choice([-1, -3, None])] for seed in range(40)
    ]
    files = [*texts, *texts[:5], texts[6] + A, "\ufeffa b\r\nc d\r", "", "%PDF-1", b"\xff"]
    files += [json.dumps({"text": text}) for text in texts[:9]] + [bz2.compress(b"p q")]
    files += ['{"text": "r s"}\n{"other": 1}\n', "t " + "u" * 1001]
    for each in (site, other_site):
        for number, content in enumerate(files):
            each.write(f"{number:02}", content)
        each.once().append("10", "7 more words")
        each.write("copy", texts[20])
        each.once().forget("11")
        monkeypatch.setattr(reading, "_SMALL_CHARS", 0)
    assert site.counts() == other_site.counts() and not site.faults()
    assert sum(site.tokens_by_day().values()) == sum(other_site.tokens_by_day().values())
    assert site.rejections() == other_site.rejections() != {}
    assert site.status().files == other_site.status().files
    assert site.status().skipped_records == other_site.status().skipped_records == 2


def test_tiny_files_are_tokenized_together(site, monkeypatch):
    scans = []
    monkeypatch.setattr(splitter, "scan_raw", lambda *given: scans.append(1) or scan_raw(*given))
    files = 2000
    for number in range(files):
        site.write(f"{number}.txt", f"file w{number}")
    assert site.once().status().files == files and len(scans) <= files // 100


@pytest.mark.parametrize("corrected", ["xx" + A[2:], A[: len(A) // 2], A + B, B, ""], ids=range(5))
def test_under_replace_the_counts_follow_a_corrected_file(
    site, small_parts, small_batches, corrected
):
    site.configure(input={"on_edit": "replace"})
    site.write("a.txt", A)
    site.write("c.txt", C)
    site.once().write("a.txt", corrected)
    site.count_only(batches=1)
    assert site.once().counts() == counts_of(corrected, C) and not site.status().warnings
    site.write("a.txt", A)
    assert site.once().counts() == counts_of(A, C) and not site.faults()


def test_under_replace_a_rewrite_that_is_stopped_and_put_back_changes_nothing(site, small_batches):
    site.configure(input={"on_edit": "replace"})
    site.write("a.txt", A)
    site.once().write("a.txt", B + C)
    site.count_only(batches=1).write("a.txt", A)
    assert site.once().counts() == counts_of(A) and not site.faults()
    assert [each["state"] for each in site.json("inputs")] == ["counted"]


def test_under_replace_text_that_another_path_holds_stays(site):
    site.configure(input={"on_edit": "replace"})
    for name, text in (("app.log", A), ("copy.txt", A), ("older.txt", A[:999])):
        site.write(name, text)
    site.once().write("app.log", B)
    assert site.once().counts() == counts_of(A, B)
    site.write("older.txt", C)
    site.write("app.log", '{"no": "text"}')
    assert site.once().counts() == counts_of(A, B, C)
