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
from glove_stream.machine import compression
from glove_stream.machine.compression import compress as zstd
from glove_stream.text.formats import json_records
from glove_stream.text.tokens import splitter
from glove_stream.text.tokens.tokenizer import Tokenizer
from tests.support import random_lines, slow_counts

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
    "pzstd": lambda text: b"P*M\x18\x04\0\0\0size" + zstd(text.encode()),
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


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("a.txt", "{}\n".format),
        ("a.jsonl", '{{"text": "{}"}}\n'.format),
        ("a.csv", "text\n{}\n".format),
        ("a.json", '{{\n"text": "{}"}}'.format),
    ],
)
def test_a_line_that_does_not_decode_is_skipped_and_reported(site, small_parts, name, written):
    good = "".join(map(written, LINES * 100)).encode()
    site.write(name, good + written("café au lait").encode("cp1252") + good)
    (skipped,) = site.once().status().skipped
    assert skipped.line in (301, 602) and "[[input.rules]]" in skipped.reason
    assert site.counts() == slow_counts(LINES * 200)


def test_rules_give_parts_of_the_folder_their_own_settings(site):
    rules = [
        {"match": "legacy/*.csv", "encoding": "cp1252", "fields": ["title", "text"]},
        {"match": "*.csv", "format": "text"},
        {"match": "*.srt", "format": "text"},
    ]
    site.configure(input={"rules": rules, "ignore": ["drafts/", "*.bak", "!keep.bak"]})
    site.write("legacy/A.CSV", "Title;Text\ncafé;très bon\n".encode("cp1252"))
    site.write("other/b.csv", "crème,brûlée\n")
    site.write("film.srt", "hello there\n")
    for name in ("drafts/deep/a.txt", "sub/old.bak", "keep.bak"):
        site.write(name, f"in {name[:3]}")
    assert site.once().counts() == slow_counts(
        ["café très bon", "crème brûlée", "hello there", "in kee"]
    )
    assert (site.status().pending_files, site.status().rejected) == (0, [])


@pytest.mark.parametrize("is_long", [False, True])
def test_paragraphs_are_documents_across_their_line_breaks(
    site, small_parts, short_stretches, is_long
):
    lines = random_lines(random.Random(0), 200)
    size = 50 if is_long else 2
    paragraphs = [[line for line in lines[n : n + size] if line] for n in range(0, 200, size)]
    site.configure(input={"format": "paragraphs"})
    text = "\r\n \r\n".join(" \r\n".join(each) for each in paragraphs)
    for start in range(0, len(text), 3333):
        site.append("book.txt", text[start : start + 3333])
        site.count_only()
    assert site.counts() == slow_counts(map(" ".join, paragraphs))


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>one</p><p>t<b>w</b>o<br>three</p>", "one two three"),
        ("salt &amp; caf&eacute; it&#39;s &amp;#x200B;", "salt café it's"),
        ('<a href="x y" title="a > b">link</a> <!-- note --> end', "link end"),
        ("<script>if (a < b) hide()</script><style>p { x: y }</style>shown too", "shown too"),
        ("if a < b or c<d", "if a b or c d"),
        ("<![endif]> <![odd thing]> two words", "two words"),
    ],
)
@pytest.mark.parametrize("written", [str, lambda markup: json.dumps({"text": markup})])
def test_html_leaves_only_the_text(site, markup, text, written):
    site.configure(input={"html": True})
    site.write("a.html", written(markup))
    assert site.once().counts() == slow_counts([text])


def test_markup_may_span_lines_and_chunks(site, small_parts):
    site.configure(input={"html": True})
    hidden = "<script>\n" + "var x = 1;\n" * 200 + '</script><div\nclass="a b">'
    site.write("page", "<!DOCTYPE html>" + (hidden + "one two</div>\n") * 3)
    assert site.once().counts() == slow_counts(["one two"] * 3)


REFUSED = {
    "wrong-field": (RECORDS.replace("text", "body"), "input.json_field); the record has: id, body"),
    "wrong-column.csv": (CSV.replace("text", "body"), "seem to be: id, title, body"),
    "headless": (CSV.partition("\n")[2], 'no column "text"'),
    "cut.json": (json.dumps([{"text": line} for line in LINES])[:-9], "record 3 is unfinished"),
    "dialogue.txt": ('["Winter Song"]\nThe river freezes\n', 'format = "text"'),
    "numbered.txt": ("1\tThe river.\n2\tThe sea.\n3\tThe lake.\n", 'format = "text"'),
    "film.SRT": ("1\n00:00:01,000 --> 00:00:02,000\nHello\n", "subtitle"),
    "crawl.warc.wet.gz": (gzip.compress(b"WARC/1.0\n"), "web archive"),
    "corpus.7z": (b"7z\xbc\xaf\x27\x1c", "7-Zip"),
    "junk.gz": (gzip.compress(TEXT.encode()) + b"junk\n", "other data follows its end"),
    "paper": (b"%PDF-1.7\nplain looking text", "PDF"),
    "table": (b"PAR1\x15\x04", "not a whole Parquet"),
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
    monkeypatch.setattr(json_records, "MAX_RECORD_CHARS", 20_000)
    bad = {
        '{"text": "cut': "not valid JSON",
        '{"other": 1}': "no field",
        '{"half an emoji \\ud83d": 1}': "no field",
        '{"text": {}}': "neither a string",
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


def test_a_long_line_with_no_spaces_is_cut_between_tokens(site, short_stretches, small_parts):
    tokens = [f"w{number % 97}" for number in range(5000)]
    site.write("a.txt", "-".join(tokens))
    assert site.once().counts() == slow_counts([tokens])


@pytest.mark.parametrize("start", ["\n", "A title\n", '{"text": "cut",\n'])
def test_records_are_not_taken_for_prose_because_of_a_first_line(site, start):
    site.write("feed", start)
    site.count_only().append("feed", RECORDS)
    assert site.once().counts() == slow_counts(LINES)


def test_whatever_a_file_raises_sets_that_file_aside(site, small_parts, monkeypatch):
    def scan_or_fail(text, pattern, scan=splitter.scan_raw):
        return {}["no such key"] if "poison" in text else scan(text, pattern)

    monkeypatch.setattr(splitter, "scan_raw", scan_or_fail)
    site.write("a-long.txt", "poison\n" + "fine words\n" * 900)
    site.write("b-small.txt", "poison")
    site.write("good.txt", TEXT)
    rejections = site.once().rejections()
    assert (
        list(rejections) == ["a-long.txt", "b-small.txt"]
        and "KeyError" in rejections["b-small.txt"]
    )
    assert site.counts() == slow_counts(LINES) and not site.faults()


@pytest.mark.parametrize("is_array", [False, True])
def test_a_long_record_is_scanned_in_parts(site, monkeypatch, short_stretches, is_array):
    monkeypatch.setattr(splitter, "_LONG_CHARS", 1600)
    tokens = [f"w{number % 97}" for number in range(3000)]
    values = ["a b", tokens if is_array else "\n".join(tokens), ["c", "d"], "e f"]
    site.write("a.jsonl", "".join(json.dumps({"text": value}) + "\n" for value in values))
    assert site.once().counts() == slow_counts(["a b", tokens, "c d", "e f"])


def test_strings_and_arrays_keep_their_order():
    values = [["a", "b"], "c d", [], "", ["e"], "f"]
    words, tokens = splitter.split(values, Tokenizer("words", True))[:2]
    assert "".join([*words, "|"][token] for token in tokens) == "ab|cd|||e|f|"


def test_zstd_with_a_long_window_is_read(site):
    library = compression.zstd
    compressor = library.ZstdCompressor(options={library.CompressionParameter.window_log: 28})
    site.write("dump.zst", compressor.compress(b"ice is cold\n") + compressor.flush())
    assert site.once().counts() == slow_counts(["ice is cold"])
