"""fastText and TF-IDF nearest neighbour on one linker set, as a JSON line each. Runs in fastText's own environment."""

import json
import re
import sys
import tempfile
import unicodedata
from pathlib import Path

import fasttext
import numpy as np
import pandas as pd
from measure import link_figures, read_job
from sklearn.feature_extraction.text import TfidfVectorizer


def texts(table: pd.DataFrame, columns: list[str]) -> list[str]:
    return [
        " ".join(unicodedata.normalize("NFKC", text).lower().split())
        for text in table[columns].fillna("").agg(" ".join, axis=1)
    ]


def by_nearest_title(known: list[str], masters: np.ndarray, asked: list[str]) -> tuple[np.ndarray, np.ndarray]:
    latest = dict(zip(known, masters, strict=True))
    vectoriser = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), dtype=np.float32)
    index, queries = vectoriser.fit_transform(latest).T.tocsr(), vectoriser.transform(asked)
    best, scores = [], []
    for first in range(0, len(asked), 500):
        cosines = (queries[first : first + 500] @ index).toarray()
        best += cosines.argmax(axis=1).tolist()
        scores += cosines.max(axis=1).tolist()
    return np.array(list(latest.values()))[best], np.array(scores)


def by_fasttext(known: list[str], masters: np.ndarray, asked: list[str]) -> tuple[np.ndarray, np.ndarray]:
    def spaced(text: str) -> str:
        return " ".join(re.findall(r"[a-z0-9]+|\S", text))

    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        lines = {f"__label__{master} {spaced(text)}\n" for text, master in zip(known, masters, strict=True)}
        file.writelines(np.random.default_rng(0).permutation(sorted(lines)))
        file.flush()
        model = fasttext.train_supervised(file.name, epoch=50, lr=1.0, wordNgrams=2, loss="hs", thread=2, verbose=0)
    said, chances = model.predict(list(map(spaced, asked)))
    return np.array([one[0].removeprefix("__label__") for one in said]), np.array(chances)[:, 0]


def main() -> None:
    folder = Path(sys.argv[1])
    job, train, test = read_job(folder), *(pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
    for columns in dict.fromkeys([tuple(job["text"][:1]), tuple(job["text"])]):
        inputs = texts(train, list(columns)), train[job["target"]].to_numpy(), texts(test, list(columns))
        for name, method in (("TF-IDF nearest neighbour", by_nearest_title), ("fastText", by_fasttext)):
            print(json.dumps({"method": name, "on": columns, **link_figures(job, test, *method(*inputs))}))


if __name__ == "__main__":
    main()
