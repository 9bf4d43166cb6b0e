import json
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from io import BytesIO
from threading import Thread
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from gemfix_bench import data
from gemfix_bench.data import downloads, games, publishers
from gemfix_bench.data.tables import SOURCES

pytest.importorskip("pooch")


def zipped(name, text):
    content = BytesIO()
    with ZipFile(content, "w") as archive:
        archive.writestr(name, text)
    return content.getvalue()


def header(name):
    return ",".join(SOURCES[name].columns.split()) + "\n"


def community(rate, gap="7"):
    """Five identifiers, 101 features, 23 more that may have gaps, and 18 outcomes."""
    return ",".join(["Town,NJ,?,?,1", *["1.5"] * 101, *[gap] * 23, *["9"] * 16, rate, "?"]) + "\n"


DAY = "1,2011-01-01,1,0,1,0,6,0,2,0.3,0.4,0.8,0.2,3,6,9\n"
WINE = ";".join(f'"column {k}"' for k in range(12)) + "\n"
ADULT = "30, {}, 7, Masters, 14, Divorced, Sales, Wife, Other, Female, 0, 0, 40, Peru, {}\n"
# For each table: the publisher's files in their raw format, and the rows of the user's CSV file.
SAMPLES = {
    "adult": (
        {
            "adult.data": ADULT.format("?", "<=50K") + "\n",
            "adult.test": "|1x3 Cross validator\n" + ADULT.format("Private", ">50K."),
        },
        (ADULT.format("", "<=50K") + ADULT.format("Private", ">50K")).replace(" ", ""),
    ),
    "australian_credit": (
        {"australian.dat": "1 2.5 1 2 4 4 1.5 0 0 0 1 2 100 12 0\n"},
        "1,2.5,1,2,4,4,1.5,0,0,0,1,2,100,12,0\n",
    ),
    "bike_day": ({"bike+sharing+dataset.zip": zipped("day.csv", header("bike_day") + DAY)}, DAY),
    "communities_crime": (
        {"CommViolPredUnnormalizedData.txt": community("?") + community("41.5", gap="?")},
        "1.5," * 101 + "41.5\n",
    ),
    "german_credit": (
        {
            "german.data": "A11 6 A30 A410 11 A65 A75 4 A93 A101 4 A121 67 A143 "
            "A152 2 A173 1 A192 A201 2"
        },
        "<0 DM,6,no credits or all paid duly,others,11,unknown or no savings,>=7 years,4,"
        "male single,no other debtor,4,real estate,67,no other plan,own,2,skilled,1,yes,yes,bad\n",
    ),
    "heart": (
        {"processed.cleveland.data": "60.0,1.0,1.0,140.0,230.0,1.0,2.0,150.0,0.0,2.5,3.0,?,6.0,0"},
        "60,1,1,140,230,1,2,150,0,2.5,3,,6,0\n",
    ),
    "sentiment_imdb": (
        {
            "sentiment+labelled+sentences.zip": zipped(
                "sentiment labelled sentences/imdb_labelled.txt",
                '"Dull, so\x85dull \x96 sorry.  \t0\nA fine café.  \t1\n',
            )
        },
        '"""Dull, so…dull – sorry.",0\nA fine café.,1\n',
    ),
    "skin": ({"Skin_NonSkin.txt": "74\t85\t123\t1\r\n7\t8\t9\t2\r\n"}, "74,85,123,1\n7,8,9,2\n"),
    "wine_quality": (
        {
            "winequality-red.csv": WINE + "0.5;" * 11 + "5\n",
            "winequality-white.csv": WINE + "2;" * 11 + "6\n",
        },
        "0.5," * 11 + "red,5\n" + "2," * 11 + "white,6\n",
    ),
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The folder that a loopback server serves in place of every publisher."""
    root = tmp_path / "site"
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root))
    Thread(target=server.serve_forever, args=(0.01,)).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(publishers, "UCI", address)
    monkeypatch.setattr(publishers, "UCI_FILES", dict(publishers.UCI_FILES))
    monkeypatch.setattr(games, "SHAPIQ", address)
    monkeypatch.setattr(downloads, "CACHE", tmp_path / "cache")
    yield root
    server.shutdown()
    server.server_close()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def publish(site, files):
    served = []
    for path in publishers.UCI_FILES:
        if content := files.get(path.rpartition("/")[2]):
            served.append(write(site / path, content))
            publishers.UCI_FILES[path] = sha256(served[-1].read_bytes()).hexdigest()
    return served


@pytest.mark.parametrize("name", SAMPLES)
def test_the_publisher_and_the_folder_give_one_table(name, site, tmp_path):
    raw, rows = SAMPLES[name]
    publish(site, raw)
    pd.read_csv(BytesIO((header(name) + rows).encode())).to_csv(
        tmp_path / SOURCES[name].file, index=False
    )
    downloaded = data.table(name, None)
    pd.testing.assert_frame_equal(downloaded, data.table(name, tmp_path))
    assert len(downloaded) == rows.count("\n")


def test_a_file_is_downloaded_once(site):
    (served,) = publish(site, SAMPLES["skin"][0])
    first = data.table("skin", None)
    served.unlink()
    assert data.table("skin", None).equals(first)


@pytest.mark.parametrize("fault", ["gone", "altered"])
def test_a_failed_download_names_the_option_and_is_not_kept(fault, site):
    (served,) = publish(site, SAMPLES["skin"][0])
    served.unlink() if fault == "gone" else served.write_text("1\t2\t3\t1\n")
    with pytest.raises(data.DataError, match=r"holds skin\.csv\.gz with --data"):
        data.table("skin", None)
    publish(site, SAMPLES["skin"][0])
    assert data.table("skin", None)["R"].tolist() == [123, 9]


def test_a_published_game_is_put_in_bit_order(site, tmp_path):
    values = {"Empty": 0.5, "0": 1, "1": 2, "2": 4, "0,1": 3, "0,2": 5, "1,2": 6, "0,1,2": 7}
    game = json.dumps({"metadata": {"n_players": 3}, "data": values})
    write(site / f"data/precomputed_games/{data.GAMES['vit16']}_1.json", game)
    assert data.game_table("vit16", None).tolist() == [0.5, *range(1, 8)]


@pytest.mark.parametrize("values", [np.ones(6), np.ones((2, 2)), np.array([0, np.nan])])
def test_an_incomplete_game_is_refused(values, tmp_path):
    (tmp_path / "games").mkdir()
    np.save(tmp_path / "games" / "vit16.npy", values)
    with pytest.raises(data.DataError, match=r"vit16\.npy"):
        data.game_table("vit16", tmp_path)


def test_a_table_saved_by_a_spreadsheet_reads_the_same(tmp_path):
    write(tmp_path / "sentiment_yelp.csv", "\ufeffLabel;Text ;\r\n1.0; Good ;\r\n;;\r\n0;Bad;\r\n")
    expected = pd.DataFrame({"text": ["Good", "Bad"], "label": [1, 0]})
    pd.testing.assert_frame_equal(data.table("sentiment_yelp", tmp_path), expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("review,label\nGood,1\n", "no column 'text'"),
        ("text,label\n", "has 0 rows"),
        ("text,label\n" + "Good,1\n" * 1000 + "Total,1000\n", "has 1,001 rows"),
        ("text,label\nGood,1\nBad,no\n", "row 2 of column 'label' holds 'no'"),
        ("text,label\nGood,1\nBad,0\nTotal,1\n", "row 3 is a total"),
        ("text,label\nAll reviews,2\nGood,1\nFine,1\n", "row 1 is a total"),
        ("text,label\nGood,\n", "row 1 of column 'label' is empty"),
        ("text,label\ncafé,1\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_faulty_file_gets_its_cause(content, cause, tmp_path):
    write(tmp_path / "sentiment_yelp.csv", content)
    with pytest.raises(data.DataError, match=cause):
        data.table("sentiment_yelp", tmp_path)


def test_a_shortened_table_is_read_unless_it_has_a_row_of_sums(tmp_path):
    pixels = pd.DataFrame([[74, 85, 123, 1], [7, 8, 9, 2], [7, 8, 9, 2]], columns=[*"BGR", "label"])
    pixels.to_csv(tmp_path / "skin.csv.gz", index=False)
    assert data.table("skin", tmp_path).equals(pixels)
    pixels.loc[3] = pixels.sum()
    pixels.to_csv(tmp_path / "skin.csv.gz", index=False)
    with pytest.raises(data.DataError, match="row 4 is a total"):
        data.table("skin", tmp_path)


def test_features_leave_out_what_gives_the_target_away(tmp_path):
    write(tmp_path / "bike_day.csv", header("bike_day") + DAY)
    features, target = data.supervised("bike_day", tmp_path)
    assert features.shape == (1, 11)
    assert target.tolist() == [9]
