from itertools import islice

import pytest

from benchmarks.inputs import recombined
from benchmarks.page import BEGIN, END, write_page
from benchmarks.processes import timed
from benchmarks.sheet import Sheet
from perceptide.errors import PerceptideError

CONDITIONS = dict.fromkeys(["options", "hardware", "software", "inputs"], "some")


def test_recombined_texts_start_with_the_file_differ_and_keep_to_one_label():
    posts = [(f"{label}{n} begins here and ends {label}{n}", label) for n in range(10) for label in "xy"]
    made = list(islice(recombined(posts), 200))

    assert made[:20] == posts
    assert len(set(made)) == 200
    assert all(text.count(label) == 2 for text, label in made)


def test_words_that_occur_once_are_new_on_every_pass_and_others_stay():
    posts = [("the Zebulon of the day", "x"), ("the day of the quagga", "x")]
    words = [word for text, _ in islice(recombined(posts), 20) for word in text.split()]

    assert len(set(words) - {"the", "of", "day"}) == 20
    assert words.count("the") == 40


def test_the_page_gets_the_median_of_each_rounds_ratio_and_keeps_its_own_text(tmp_path):
    sheet = Sheet(tmp_path / "library.json", "The method.", CONDITIONS)
    for ours, theirs in ((1000, 1000), (2000, 500), (9000, 3000)):
        sheet.add("ours", ours)
        sheet.add("theirs", theirs)
    sheet.ratio("ratio", "ours", "theirs", least=4)
    (tmp_path / "benchmarks.md").write_text(f"Before\n{BEGIN}\nstale\n{END}\nAfter\n")
    write_page(tmp_path, {"library": Sheet.load(sheet.path)})

    page = (tmp_path / "benchmarks.md").read_text()
    assert "| ours | 2,000 events/s | 1,000 to 9,000 |  |" in page
    assert "| ratio | 3 × | 1 to 4 | at least 4: missed |" in page
    assert page.startswith("Before") and page.endswith("After\n") and "stale" not in page


def test_a_process_that_fails_gives_no_time():
    with pytest.raises(PerceptideError, match="status 3:\nbroken"):
        timed("sh", "-c", "echo broken >&2; exit 3")
