import bz2
import gzip
import json
import lzma
import tracemalloc
from itertools import pairwise

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from perceptide.errors import PerceptideError
from perceptide.files.arrays import json_elements
from perceptide.files.lines import split_lines
from perceptide.files.reading import read_records
from perceptide.settings import MEGABYTE, InputSettings
from tests.files.reading import read

OBJECTS = [{"id": "1", "text": 'café ] } " , \\', "label": "up"}, {"id": "2", "text": "two\nlines"}]
EVENTS = [("1", 'café ] } " , \\', "up"), ("2", "two\nlines", None)]
LINES = "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in OBJECTS)
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstandard.compress]


@pytest.mark.parametrize(
    "contents",
    [
        LINES,
        LINES.strip(),
        "\ufeff" + LINES.replace("\n", "\r\n"),
        LINES.replace("\n", "\r"),
        "\n" + LINES.replace("\n", "\n \n\n"),
        json.dumps(OBJECTS),
        json.dumps(OBJECTS, indent=2),
        "[\n" + LINES.replace("\n", ",\n") + "]",
        "".join(json.dumps(one, indent=2) for one in OBJECTS),
    ],
)
def test_json_reads_the_same_however_it_is_laid_out(saved, contents):
    assert read(saved(contents)) == (EVENTS, {})


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compression_is_told_by_content_and_may_have_several_parts(saved, compress):
    assert read(saved(compress(LINES.encode()) * 2, "misnamed.gz")) == (EVENTS * 2, {})


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_cut_off_archive_is_an_error_and_not_a_shorter_file(saved, compress):
    with pytest.raises(PerceptideError, match="cut off or damaged"):
        read(saved(compress(LINES.encode() * 50)[:-9]))


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-be", "utf-32", "utf-8-sig"])
def test_another_encoding_is_read_once_named(saved, encoding):
    assert read(saved(LINES.encode(encoding)), encoding=encoding) == (EVENTS, {})


def test_a_byte_outside_the_encoding_costs_only_its_line(saved):
    assert read(saved(LINES.encode("latin-1"))) == (EVENTS[1:], {1: "bad_bytes"})
    assert read(saved(b"a\x81\nb\x80\n", "a.txt"), encoding="cp1252") == (
        [(None, "b€", None)],
        {1: "bad_bytes"},
    )


@pytest.mark.parametrize(
    ("contents", "advice"), [(LINES.encode("utf-16"), "--encoding utf-16"), (b"PK\x03\x04...", "Unpack")]
)
def test_a_file_that_is_not_utf8_text_names_its_remedy(saved, contents, advice):
    with pytest.raises(PerceptideError, match=advice):
        read(saved(contents))


@pytest.mark.parametrize("first", ["[1, 2]", "not json", '{"text": "cut', "[" * 2000])
def test_a_bad_first_line_does_not_hide_json_lines(saved, first):
    events, dead = read(saved(f"\n{first}\n{LINES}"))
    assert (events, list(dead)) == (EVENTS, [2])


def test_a_broken_element_spoils_no_other(saved):
    contents = '[\n{"text": oops},\n5,\n{"text": "open\n},\n{"text": "fine"},\n{"text": "cut'
    dead = {1: "bad_json", 2: "wrong_type", 3: "bad_json", 5: "bad_json"}
    assert read(saved(contents)) == ([(None, "fine", None)], dead)


@pytest.mark.parametrize(
    ("start", "end"), [('{"text": "', '"}\n{"text": "next"}'), ('[{"text": "', '"}, {"text": "next"}]')]
)
def test_a_huge_record_is_refused_in_bounded_memory(saved, start, end):
    path = saved(start + "x" * 40 * MEGABYTE + end)
    tracemalloc.start()
    result = read(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result == ([(None, "next", None)], {1: "too_large"})
    assert peak < 12 * MEGABYTE


def test_a_long_file_comes_in_batches_with_its_line_numbers(saved):
    batches = list(read_records(saved(LINES * 20_000), InputSettings()))
    assert max(sum(map(len, records.values)) for records in batches) < MEGABYTE
    assert [number for records in batches for number in records.offsets] == list(range(1, 40_001))


@pytest.mark.parametrize("split", [split_lines, json_elements])
@given(st.lists(st.text('[]{}",\\ a\r\n', min_size=1, max_size=6).map(str.encode)))
def test_where_blocks_end_changes_no_record(split, blocks):
    def rows(blocks):
        return [row for records in split(blocks) for row in zip(records.offsets, records.values, strict=True)]

    assert rows(blocks) == rows([b"".join(blocks)])


def test_fasttext_labels_may_be_several_or_none_and_stand_anywhere(saved):
    events, _ = read(saved("__label__a __label__b two here \nlast __label__a\nnone x__label__a\n"))
    assert events == [(None, "two here", ("a", "b")), (None, "last", "a"), (None, "none x__label__a", None)]


def test_plain_text_needs_its_suffix_or_the_option(saved):
    contents, events = "well, fine\n\nnot so\n", [(None, "well, fine", None), (None, "not so", None)]
    assert (
        read(saved(contents, "a.TXT")) == read(saved(contents), format="text", text_field="x") == (events, {})
    )
    assert read(saved(contents)) == ([], {1: "bad_json", 3: "bad_json"})


def test_a_folder_for_each_label_is_read_shuffled(saved, tmp_path):
    expected = {(f"{label}/{n}.txt", f"text {n}", label) for label in ("down", "up") for n in range(50)}
    for name, text, _ in expected:
        saved(text + "\n", f"reviews/{name}")
    saved("no text", "reviews/README")
    saved("no text", "reviews/up/.DS_Store")
    events, dead = read(tmp_path / "reviews")
    assert (sorted(events), dead) == (sorted(expected), {})
    assert 30 < sum(one[2] != other[2] for one, other in pairwise(events)) < 70
    assert read(tmp_path)[0] == events


@pytest.mark.parametrize(
    ("names", "message"),
    [(["train/up/1", "test/up/1"], "which is the label"), (["1.txt"], "no folder of texts")],
)
def test_a_folder_of_another_shape_is_refused(saved, tmp_path, names, message):
    for name in names:
        saved("text", name)
    with pytest.raises(PerceptideError, match=message):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "count", "labels", "dead"),
    [
        ("sentiment140-training.csv", 199, 2, {157: "bad_bytes"}),
        ("sms-spam.tsv", 200, 2, {}),
        ("twitter-v1.1.jsonl", 25, 0, {}),
        ("twitter-v2-filtered-stream.jsonl", 7, 0, {8: "bad_json"}),
        ("bluesky-jetstream.jsonl", 17, 0, {}),
        ("mastodon-statuses.jsonl", 21, 0, {}),
    ],
)
def test_real_files_need_no_option(shared_data, name, count, labels, dead):
    events, found_dead = read(shared_data / "formats" / name)
    assert (len(events), len({label for _, _, label in events} - {None}), found_dead) == (count, labels, dead)
    assert not [text for _, text, _ in events if text.startswith("RT @") or "<p>" in text]


def test_real_tables_give_exactly_their_cells(shared_data):
    path = shared_data / "formats" / "sms-spam.tsv"
    assert [f"{label}\t{text}" for _, text, label in read(path)[0]] == path.read_text("utf-8").splitlines()
    path = shared_data / "formats" / "fasttext-cooking.txt"
    assert all(label and "__label__" not in text for _, text, label in read(path)[0])
