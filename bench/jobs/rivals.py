"""The scripts that people with labels write: python -m bench.jobs.rivals SCRIPT POSTS MODEL [PREDICTIONS].

Each imports only what it uses, since its whole process is timed.
"""

import pickle
import sys
from pathlib import Path

import pandas as pd


def people(posts: Path, **others: str) -> pd.DataFrame:
    columns = ["member_id", "text", *others]
    if posts.suffix == ".csv":
        rows = pd.read_csv(posts, usecols=columns)
    else:
        rows = pd.read_json(posts, lines=True) if posts.suffix == ".jsonl" else pd.read_parquet(posts, columns=columns)
    return rows.groupby("member_id", sort=False).agg({"text": " ".join, **others})


def sklearn_fit(posts: Path, model: Path) -> None:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    rows = people(posts, label="last")
    pipeline = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2), LogisticRegression())
    model.write_bytes(pickle.dumps(pipeline.fit(rows["text"], rows["label"])))


def sklearn_predict(posts: Path, model: Path, output: Path) -> None:
    rows = people(posts)
    pd.DataFrame(pickle.loads(model.read_bytes()).predict_proba(rows["text"]), rows.index).to_csv(output)


def fasttext_fit(posts: Path, model: Path) -> None:
    import fasttext
    from joblib import cpu_count

    rows, lines = people(posts, label="last"), model.with_suffix(".txt")
    texts = rows["text"].str.lower().str.replace("\n", " ")
    lines.write_text("\n".join("__label__" + rows["label"].astype(str) + " " + texts), encoding="utf-8")
    fitted = fasttext.train_supervised(str(lines), wordNgrams=2, dim=10, epoch=5, thread=cpu_count(), verbose=0)
    fitted.save_model(str(model))


def fasttext_predict(posts: Path, model: Path, output: Path) -> None:
    import fasttext

    rows = people(posts)
    labels, proba = fasttext.load_model(str(model)).predict(rows["text"].str.lower().str.replace("\n", " ").tolist())
    pd.DataFrame({"label": [own[0] for own in labels], "p": [own[0] for own in proba]}, rows.index).to_csv(output)


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
