import json
import subprocess
import sys
from math import log

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

from visitprofiles.cli import create_app
from visitprofiles.clustering import LFCMdd
from visitprofiles.documents import KeywordVectorizer, find_topics, read_collection
from visitprofiles.errors import UserError

THEMES = [
    ["hot", "sauce", "chile", "garlic", "pepper", "recipe"],
    ["music", "band", "trumpet", "album", "rhythm", "song"],
    ["dance", "lesson", "partner", "floor", "shoes", "step"],
]
STRAYS = ["Corporate animation software", "Tiistai alkeet jatko", "Mortgage rates", "and the of"]


def texts_of(length):
    """Return twenty texts on each theme in turn, then four on none."""
    rng = np.random.default_rng(0)
    return [" the ".join(rng.choice(theme, length)) for theme in THEMES for _ in range(20)] + STRAYS


def test_keywords_are_stemmed_ranked_by_equation_11_and_normalised():
    texts = [
        "Salsa: dancing, the dances, DANCING!",
        "salsa sauce's 42",
        "Salsa isn't a sauce or dip",
    ]
    vectorizer = KeywordVectorizer(n_keywords=2).fit(texts)
    assert vectorizer.keywords_.tolist() == ["dancing", "dip"]
    assert vectorizer.scores_ == pytest.approx([3 / 3 * log(3), 1 / 3 * log(3)])
    shares = vectorizer.transform(["dips, danced and dance; dip dip", "sauce"]).toarray()
    assert shares == pytest.approx(np.array([[0.4, 0.6], [0, 0]]))


@pytest.mark.parametrize(("length", "kind"), [(8, "snippets"), (80, "documents")])
@pytest.mark.parametrize("metric", [None, "cosine", "euclidean", "l1", "jaccard"])
def test_themes_are_found_and_strays_are_outliers(length, kind, metric):
    found = find_topics(texts_of(length), 3, metric=metric, retention=0.95 if metric else "auto")
    assert found.kind == kind
    assert {60, 61, 62, 63} <= set(found.outliers)
    assert len(found.outliers) <= 6
    assert sorted(topic.medoid // 20 for topic in found.topics) == [0, 1, 2]
    for topic in found.topics:
        assert set(topic.members // 20) == {topic.medoid // 20}
        assert set(topic.keywords) == set(THEMES[topic.medoid // 20])
        assert sum(topic.keywords.values()) == pytest.approx(length)


def test_the_vectorizer_leads_a_pipeline():
    pipeline = make_pipeline(KeywordVectorizer(), LFCMdd(3, metric="jaccard", random_state=0))
    labels = pipeline.fit_predict(texts_of(8))
    assert pipeline.predict(["Songs of the bands"])[0] == labels[20] != labels[0]


def test_a_folder_gives_its_visible_text_and_names_what_it_skips(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "sub").mkdir()
    (tmp_path / ".git/notes.txt").write_text("hidden")
    (tmp_path / "photo.jpg").write_bytes(b"\xff\xd8")
    (tmp_path / "a.TXT").write_text("café", "utf-8-sig")
    (tmp_path / "b.txt").write_text("café", "utf-16")
    (tmp_path / "sub/c.html").write_text("<![odd[]]><style>p{}</style><p>caf&eacute;<script>a<b")
    collection = read_collection(tmp_path)
    assert (collection.names, collection.texts) == (["a.TXT", "sub/c.html"], ["café", "café"])
    assert collection.skipped == ["b.txt: not UTF-8"]


def test_a_bad_line_loses_no_other(tmp_path):
    lines = [
        b'\xef\xbb\xbf{"id": 7, "text": "a"}',
        b"",
        b"[" * 99_999,
        b"\xff",
        b"3",
        b'{"text": "b"}',
    ]
    (tmp_path / "in.jsonl").write_bytes(b"\r\n".join(lines))
    collection = read_collection(tmp_path / "in.jsonl")
    assert (collection.names, collection.texts) == (["7", "line 6"], ["a", "b"])
    assert len(collection.skipped) == 3
    with pytest.raises(UserError, match="Line 1: no text in the field 'body'"):
        read_collection(tmp_path / "in.jsonl", "body")


def test_the_command_prints_json_or_a_table_in_which_names_stay_text(tmp_path):
    path, texts = tmp_path / "in.jsonl", texts_of(8)
    records = [{"id": f"[/b]\x1b[2J{number}", "text": text} for number, text in enumerate(texts)]
    path.write_text("\n".join(map(json.dumps, records)))
    command = ["documents", str(path), "--clusters", "3"]
    table = CliRunner().invoke(create_app(), command).stdout
    assert "trumpet" in table
    assert "[/b]" in table
    assert "\x1b" not in table
    found = json.loads(
        CliRunner().invoke(create_app(), [*command, "--retention=1", "--json"]).stdout
    )
    assert sum(len(topic["members"]) for topic in found["topics"]) == 63
    assert found["outliers"] == [records[-1]["id"]]


@pytest.mark.parametrize(
    "texts", [["one lonely text"], ["same words", "same words"], ["the", "42"]]
)
def test_texts_that_no_word_tells_apart_are_refused(texts):
    with pytest.raises(ValueError, match="word"):
        find_topics(texts)


def test_without_the_extra_the_command_says_what_to_install(tmp_path):
    script = (
        "import sys; sys.modules['snowballstemmer'] = None; import visitprofiles.cli as c; c.main()"
    )
    command = [sys.executable, "-c", script, "documents", tmp_path]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.stderr.startswith("Error: ")
    assert "pip install 'visitprofiles[documents]'" in run.stderr
