"""From each publisher's own files to a table. The caller names the columns."""

from zipfile import ZipFile

import pandas as pd

from gemfix_bench.data import columns, downloads

UCI = "https://archive.ics.uci.edu"
_OLD = "ml/machine-learning-databases"
UCI_FILES = {
    f"{_OLD}/adult/adult.data": "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
    f"{_OLD}/adult/adult.test": "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
    f"{_OLD}/statlog/australian/australian.dat": (
        "3abe5af151afa50b999a9ba21cbc884e80d80a4050b716cf88b34a2e6ecb731c"
    ),
    f"{_OLD}/00211/CommViolPredUnnormalizedData.txt": (
        "383a9530b2802b4457986095b13af8f02a802a2504feaef45783f9c129e003f1"
    ),
    f"{_OLD}/statlog/german/german.data": (
        "b21f3d81db8071257d5ff1deaeba1fd4303b62712e6fcc9715c7a86202cb5871"
    ),
    f"{_OLD}/heart-disease/processed.cleveland.data": (
        "a74b7efa387bc9d108d7d0115d831fe9b414b29ae7124f331b622b4efa0427c8"
    ),
    f"{_OLD}/00229/Skin_NonSkin.txt": (
        "e30c0a845385dcc95a45c45ed263465674a49638e98ef740afd520769c7714a4"
    ),
    f"{_OLD}/wine-quality/winequality-red.csv": (
        "4a402cf041b025d4566d954c3b9ba8635a3a8a01e039005d97d6a710278cf05e"
    ),
    f"{_OLD}/wine-quality/winequality-white.csv": (
        "76c3f809815c17c07212622f776311faeb31e87610d52c26d87d6e361b169836"
    ),
    "static/public/275/bike+sharing+dataset.zip": (
        "b70182d0d0508e9abbb79306ce5c0cec34869000f8220175ac83d11dbe845401"
    ),
    "static/public/331/sentiment+labelled+sentences.zip": (
        "afc26626d710899948693e1a61405dce197f57ffa719fa1130d346b4cc095343"
    ),
}
# The film reviews hold Windows-1252 punctuation that was once decoded as Latin-1.
_PUNCTUATION = str.maketrans("\x85\x96\x97", "…–—")


def adult() -> pd.DataFrame:
    people = pd.concat([_headless("adult.data"), _headless("adult.test", comment="|")])
    people[14] = people[14].str.removesuffix(".")
    return people


def australian_credit() -> pd.DataFrame:
    return _headless("australian.dat", sep=" ")


def bike_day() -> pd.DataFrame:
    with ZipFile(_uci("bike+sharing+dataset.zip")) as archive, archive.open("day.csv") as days:
        return pd.read_csv(days)


def california() -> pd.DataFrame:
    from sklearn.datasets import fetch_california_housing

    return fetch_california_housing(data_home=downloads.CACHE / "data", as_frame=True).frame


def clothing_reviews() -> pd.DataFrame:
    raise OSError("Kaggle serves Women's E-Commerce Clothing Reviews only after a login.")


def communities_crime() -> pd.DataFrame:
    """The communities whose violent crime rate is known, and the features that all of them have."""
    features, rate = range(5, 129), 145
    communities = _headless("CommViolPredUnnormalizedData.txt").dropna(subset=rate)
    return communities[[*features, rate]].dropna(axis="columns")


def german_credit() -> pd.DataFrame:
    loans = _headless("german.data", sep=" ", names=columns.GERMAN.split())
    for name, (first, labels) in columns.GERMAN_CODES.items():
        prefix = f"A{loans.columns.get_loc(name) + 1}"
        codes = {f"{prefix}{k}": label for k, label in enumerate(labels.split(";"), first)}
        loans[name] = loans[name].map(codes)
    return loans.assign(credit_risk=loans["credit_risk"].map({1: "good", 2: "bad"}))


def heart() -> pd.DataFrame:
    return _headless("processed.cleveland.data")


def mode_choice() -> pd.DataFrame:
    from statsmodels.datasets import modechoice

    return modechoice.load_pandas().data


def sentiment(site: str) -> pd.DataFrame:
    with ZipFile(_uci("sentiment+labelled+sentences.zip")) as archive:
        lines = archive.read(f"sentiment labelled sentences/{site}_labelled.txt").splitlines()
    return pd.DataFrame(line.decode().translate(_PUNCTUATION).rsplit("\t", 1) for line in lines)


def skin() -> pd.DataFrame:
    return _headless("Skin_NonSkin.txt", sep="\t")


def wine_quality() -> pd.DataFrame:
    parts = []
    for color in ("red", "white"):
        parts.append(pd.read_csv(_uci(f"winequality-{color}.csv"), sep=";"))
        parts[-1].insert(11, "color", color)
    return pd.concat(parts)


def _uci(file: str) -> str:
    (path,) = (path for path in UCI_FILES if path.endswith(f"/{file}"))
    return downloads.fetch(f"{UCI}/{path}", UCI_FILES[path])


def _headless(file: str, **layout: object) -> pd.DataFrame:
    return pd.read_csv(_uci(file), header=None, na_values="?", skipinitialspace=True, **layout)
