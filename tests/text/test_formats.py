import bz2
import gzip
import io
import json
import lzma
import os
import random
import tarfile
import unicodedata

import pytest

from glove_stream.errors import GloveStreamError
from glove_stream.storage.compression import compress as zstd
from glove_stream.text import json_lines, prose
from glove_stream.text.tokenizer import Tokenizer
from tests.support import slow_counts

LINES = ["le café est très bon", "naïve crème brûlée", "the end of it"]
TEXT = "\n".join(LINES) + "\n"
RECORDS = "".join(json.dumps({"id": 1, "text": line}) + "\n" for line in LINES)
CSV = "id,title,text\n1,First,some words here\n2,Second,more words\n3,Third,the end\n"


def tar_of(text):
    out, entry = io.BytesIO(), tarfile.TarInfo("a.txt")
    entry.size = len(text)
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(text))
    return out.getvalue()


SAVED_FORMS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "no last newline": lambda text: text.rstrip(),
    "joined files": lambda text: text.replace("\n", "\n\ufeff", 1),
    "gz": lambda text: gzip.compress(text[:20].encode()) + gzip.compress(text[20:].encode()),
    "bz2": lambda text: bz2.compress(text[:20].encode()) + bz2.compress(text[20:].encode()),
    "xz": lambda text: lzma.compress(text[:20].encode()) + lzma.compress(text[20:].encode()),
    "zst": lambda text: zstd(text.encode()),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
@pytest.mark.parametrize("text", [TEXT, RECORDS], ids=["prose", "records"])
def test_every_saved_form_gives_the_same_counts(site, text, form):
    site.write("sub folder/any name", SAVED_FORMS[form](text))
    assert site.once().counts() == slow_counts(LINES)
    assert not site.status().skipped_records


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_set_aside_until_it_is_the_setting(site, encoding):
    site.write("a.txt", TEXT.encode(encoding))
    with pytest.raises(GloveStreamError, match=r"every file is set aside.*a.txt.*input.encoding"):
        site.once()
    assert site.counts() == {} and site.status().last_cycle is None
    site.configure(input={"encoding": encoding})
    assert site.once().counts() == slow_counts(LINES) and not site.rejections()


def test_a_bad_byte_far_into_a_file_keeps_all_of_it_out(site, small_parts):
    site.write("a.txt", TEXT.encode() * 500 + b"\xff more")
    site.write("empty.txt", "")
    assert "input.encoding" in site.once().rejections()["a.txt"]
    assert site.status().words_seen == 0


REFUSED = {
    "a.json": (json.dumps([{"text": line} for line in LINES]), "JSON, not JSON Lines"),
    "array": (json.dumps([{"text": line} for line in LINES], indent=2), "JSON, not JSON Lines"),
    "strings": (json.dumps(LINES), "JSON, not JSON Lines"),
    "object": (json.dumps({"text": TEXT}, indent=2), "JSON, not JSON Lines"),
    "pretty.jsonl": (json.dumps({"text": TEXT}, indent=2), "JSON, not JSON Lines"),
    "wrong-field": (RECORDS.replace("text", "body"), "input.json_field); the record has: id, body"),
    "a.CSV.gz": (gzip.compress(b"text\nsome words\n"), "CSV"),
    "comma.txt": (CSV, "CSV"),
    "semicolon": ("A title\n" + CSV.replace(",", ";"), "CSV"),
    "tabs": (CSV.replace(",", "\t"), "CSV"),
    "headless": (CSV.partition("\n")[2], "CSV"),
    "paper": (b"%PDF-1.7\nplain looking text", "PDF"),
    "table": (b"PAR1\x15\x04", "Parquet"),
    "page": ("<!DOCTYPE html><p>words</p>", "HTML"),
    "a.tar.gz": (tar_of(b"some words"), "tar"),
    "noise": (random.Random(0).randbytes(5000), "input.encoding"),
    "cut.gz": (gzip.compress(TEXT.encode())[:-9], "truncated"),
    "cut.zst": (zstd(TEXT.encode())[:-5], "truncated"),
    "broken.xz": (lzma.compress(TEXT.encode())[:30] + bytes(99), "damaged"),
    "padded.xz": (lzma.compress(TEXT.encode()) + bytes(4) + lzma.compress(b"more"), "damaged"),
    "second.xz": (lzma.compress(TEXT.encode()) + b"x" + lzma.compress(b"more")[1:], "damaged"),
    "second.bz2": (bz2.compress(TEXT.encode()) + b"x" + bz2.compress(b"more")[1:], "damaged"),
    "bomb.zst": (zstd(b"a b " * (30 << 20)), "compression ratio"),
    "download": (TEXT.encode() * 200 + bytes(100), "zero bytes"),
}


def test_what_we_do_not_read_is_set_aside_with_its_reason_while_the_rest_goes_on(site):
    for name, (content, _) in REFUSED.items():
        site.write(name, content)
    os.mkfifo(site.input / "pipe")
    (site.input / "dangling").symlink_to("nowhere")
    (site.input / "loop").symlink_to(".")
    site.write("good.txt", TEXT)
    rejections = site.once().rejections()
    assert rejections.keys() == REFUSED.keys() | {"pipe", "dangling", "loop"}
    assert [name for name, (_, cause) in REFUSED.items() if cause not in rejections[name]] == []
    assert site.counts() == slow_counts(LINES)


@pytest.mark.parametrize(
    "text",
    [
        "well, then\nyes, sir\nno, madam\nso, what\n",
        "one\ttwo\tthree\nfour\tfive\tsix\nseven\teight\tnine\n",
        "1\t2\t3\n4\t5\t6\n7\t8\t9\n",
        "[1] a footnote\n[2] another\n",
        "[2026-01-01 10:00] a log line\n",
        "{braces} start this line\n",
        '"Come in," she said.\n"No," he said.\n"Why," she asked.\n',
        "1990, a good year\n1991, a bad one\n1992, the last\n",
        "it cost 1,000 then\nand 2,500 later\nor 3,750 now\n",
    ],
)
def test_prose_that_resembles_a_format_is_counted(site, text):
    site.write("a.txt", text)
    assert not site.once().rejections() and site.status().tokens >= 4


def test_a_nested_field_holds_text_or_tokens_and_a_record_is_one_document(site):
    site.configure(input={"json_field": "doc.body"})
    bodies = ["One two\nthree", ["New York", "is\x1bbig", 7, ""]]
    site.write("a", "\n".join(json.dumps({"doc": {"body": body}}) for body in bodies))
    assert site.once().counts() == slow_counts(["one two three", ["new york", "is big", "7"]])


def test_bad_records_are_skipped_counted_and_shown_by_line(site, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_RECORD_CHARS", 20_000)
    bad = {
        '{"text": "cut': "not valid JSON",
        '{"other": 1}': "no field",
        '{"half an emoji \\ud83d": 1}': "no field",
        '{"text": null}': "neither a string",
        '{"text": "x", "a": ' + "[" * 101 + "]" * 101 + "}": "nested",
        '{"a": ' + "[" * 9000 + "]" * 9000 + "}": "nested",
        json.dumps({"text": "word " * 5000}): "longer than",
    }
    site.write("a.jsonl", "\n".join(['{"text": "a b"}', "", *bad, '{"text": "c \\ud83d d"}']))
    status = site.once().status()
    assert site.counts() == slow_counts(["a b", "c d"])
    assert status.skipped_records == len(bad)
    assert [record.line for record in status.skipped] == list(range(3, 10))
    assert all(why in found.reason for why, found in zip(bad.values(), status.skipped, strict=True))


@pytest.mark.parametrize("length", [1001, 3_000_000])
def test_an_overlong_token_keeps_its_place_and_is_reported(site, length):
    site.write("a.txt", f"first\na {'z' * length} b")
    assert site.once().counts() == {("a", "b"): 1260}
    assert [record.line for record in site.status().skipped] == [2]


def test_a_long_line_with_no_spaces_is_cut_between_tokens(site, monkeypatch, small_parts):
    monkeypatch.setattr(prose, "_MAX_UNBROKEN_CHARS", 2000)
    tokens = [f"w{number % 97}" for number in range(5000)]
    site.write("a.txt", "-".join(tokens))
    assert site.once().counts() == slow_counts([tokens])


@pytest.mark.parametrize("start", ["\n", "A title\n", '{"text": "cut",\n'])
def test_records_are_not_taken_for_prose_because_of_a_first_line(site, start):
    site.write("feed", start)
    site.count_only().append("feed", RECORDS)
    assert site.once().counts() == slow_counts(LINES)


def test_whatever_a_file_raises_sets_that_file_aside(site, small_parts, monkeypatch):
    def scan_or_fail(text, pattern, scan=prose.scan):
        return {}["no such key"] if "poison" in text else scan(text, pattern)

    monkeypatch.setattr(prose, "scan", scan_or_fail)
    site.write("a-long.txt", "fine words\n" * 900 + "poison")
    site.write("b-small.txt", "poison")
    site.write("good.txt", TEXT)
    rejections = site.once().rejections()
    assert (
        list(rejections) == ["a-long.txt", "b-small.txt"]
        and "KeyError" in rejections["b-small.txt"]
    )
    assert site.counts() == slow_counts(LINES) and not site.faults()


@pytest.mark.parametrize("is_array", [False, True])
def test_a_long_record_is_counted_in_pieces(site, monkeypatch, small_batches, is_array):
    monkeypatch.setattr(json_lines, "_CHARS_AT_ONCE", 500)
    monkeypatch.setattr(json_lines, "_TOKENS_AT_ONCE", 100)
    tokens = [f"w{number % 97}" for number in range(3000)]
    values = ["a b", tokens if is_array else "\n".join(tokens), ["c", "d"], "e f"]
    site.write("a.jsonl", "".join(json.dumps({"text": value}) + "\n" for value in values))
    assert 0 < site.count_only(batches=2).status().tokens < 1000
    assert site.once().counts() == slow_counts(["a b", tokens, "c d", "e f"])


def test_strings_and_arrays_keep_their_order():
    values = [["a", "b"], "c d", [], "", ["e"], "f"]
    reader = json_lines.JsonLinesReader(Tokenizer("words", True), "text")
    (parsed,) = reader.parse("\n".join(json.dumps({"text": value}) for value in values), 1)
    words, tokens = parsed.scanned
    assert "".join([*words, "|"][token] for token in tokens) == "ab|cd|||e|f|"
