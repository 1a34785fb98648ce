import json
from html.parser import HTMLParser

import pytest

from giant_dist import GiantError
from giant_dist.evaluation import table
from giant_dist.report.definitions import DEFINITIONS
from giant_dist.report.headline import headline
from giant_dist.report.page import write_report
from giant_dist.report.search_section import search_section
from giant_dist.serving.from_files import metrics_and_topics, metrics_on_new_data
from giant_dist.storage.location import Location
from tests.support import QUICK, awkward_rows, content_rows, train_in_process, write_dataset

ID, SENTENCE = (
    "<img src=x onerror=alert(1)>",
    'It says &lt;script&gt;alert("$x$")&lt;/script&gt; {{ 7 * 7 }} here.',
)


class Page(HTMLParser):
    def __init__(self, model):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        write_report(Location.of(model), Location.of(model / "report.html"))
        self.feed((model / "report.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_has_every_part_and_needs_no_other_file(shop_model):
    page = Page(shop_model)
    parts = [
        "beats bestsellers",
        "How sure",
        "How was it measured",
        "Had before",
        "like-minded",
        "tuned biases",
    ]
    places = [page.text.index(part) for part in [*parts, "known users", "Topics", "Data and training"]]
    assert places == sorted(places)
    assert ("svg" in page.tags, page.addresses) == (True, [])
    (shop_model / "report.html").unlink()


def test_every_measure_in_a_table_is_defined(shop_model):
    metrics = json.loads((shop_model / "metrics.json").read_text())
    for tables in (
        table.main_tables(metrics, ("test",)),
        table.list_tables(metrics),
        table.further_tables(metrics),
    ):
        for title, columns, rows in tables:
            assert columns.keys() <= DEFINITIONS.keys() or rows.keys() <= DEFINITIONS.keys(), title


def test_the_headline_is_against_the_better_list_of_bestsellers():
    def compared(verdict):
        return {"recall_at_20": {"low": -0.03, "high": -0.01, "verdict": verdict}}

    metrics = {
        "test": {"recall_at_20": 0.08, "ranked_users": 500},
        "baselines": {
            "popularity": {"test": {"recall_at_20": 0.02}},
            "recent_popularity": {"test": {"recall_at_20": 0.1}, "window_days": 30},
        },
        "comparisons": {"test": {"popularity": compared("won"), "recent_popularity": compared("lost")}},
    }
    shown = headline(metrics)
    assert shown.sentence.startswith("The model loses to bestsellers")
    assert shown.sentence.endswith("8.0% of what customers chose, against 10.0%, which is 20% less.")
    assert "between -3.0 and -1.0 percentage points" in shown.certainty


def test_a_search_is_explained_and_one_trial_gets_no_chart():
    def trial(number, k, rmse, interpretability):
        metrics = {"valid_rmse": rmse, "clusters_interpretability": interpretability}
        return {"number": number, "settings": {"giant.k": k}, "outcome": "finished", "metrics": metrics}

    trials = [trial(1, 16, 1.0, 0.2), trial(2, 32, 1.005, 0.5), trial(3, 64, 1.1, 0.9)]
    search = {"objective": {"name": "balanced", "tolerance": 0.01}, "winner": 2, "trials": trials}
    section = search_section(search)
    assert section.sentence.startswith("Trial 2 of 3 won, with k = 32.")
    assert "2 had an RMSE within 1% of the best" in section.sentence
    assert list(section.plot.series) == ["1", "2", "3"]
    assert search_section(search | {"trials": trials[1:2]}).plot is None


def test_users_text_stays_text(tmp_path):
    rows = [
        row._replace(user_id=ID + row.user_id, item_id=ID + row.item_id, text=SENTENCE)
        for row in content_rows()
    ]
    vectors = tmp_path / "vectors.txt"  # They choose the paper's method, which does not pass over scripts.
    vectors.write_text("says 1 0\nhere 0 1\nalert 1 1\nscript 1 2\n")
    data = write_dataset(tmp_path / "set", rows)
    page = Page(train_in_process(data, tmp_path / "model", *QUICK, f"word_vectors={vectors}"))
    assert 'It says <script>alert("$x$")</script> {{ 7 * 7 }} here.' in page.text
    assert f"Title of {ID}" in page.text
    assert "script" not in page.tags
    assert "x" not in page.addresses


def test_a_model_without_text_or_ratings_has_a_report_and_no_other_file_is_replaced(tmp_path):
    rows = [row._replace(text="", rating=None) for row in awkward_rows()]
    model = train_in_process(write_dataset(tmp_path / "set", rows), tmp_path / "model", "model=ease")
    assert "recall@20" in Page(model).text
    assert "Topics" not in Page(model).text
    with pytest.raises(GiantError, match="never replaced"):
        write_report(Location.of(model), Location.of(model / "config.yaml"))


def test_of_a_large_model_in_an_object_store_only_what_is_shown_is_read(
    shop, shop_model, s3, tmp_path, monkeypatch
):
    monkeypatch.setattr("giant_dist.report.page.MOST_FETCHED_BYTES", 1000)
    Location.of(shop_model).copy_to(remote := s3.bucket / "model")
    s3.requests.clear()
    page = write_report(remote, tmp_path / "report.html").read_bytes()
    assert metrics_and_topics(str(remote)) == metrics_on_new_data(str(remote), str(shop.folder))
    assert (b"Sample customers" in page, b"disc's area" in page) == (False, True)
    fetched = {
        path.rpartition("/")[2] for method, path in s3.requests if method == "GET" and path.endswith(".npy")
    }
    assert fetched == {"centroids.npy"}
