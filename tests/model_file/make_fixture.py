"""Write the test model of the current format version, from simulated people. Run it once for each version."""

import json
from pathlib import Path

from sklearn.pipeline import make_pipeline

from llpfast import AutoFeatures, LLPClassifier, save, validate
from llpfast.datasets import simulate_population
from llpfast.io.model_file import FORMAT_VERSION

if __name__ == "__main__":
    people = simulate_population(1500, posts_per_person=5)
    model = validate(make_pipeline(AutoFeatures(mask=["new york"]), LLPClassifier()), people.posts, people.bags).model
    path = Path(__file__).with_name(f"version{FORMAT_VERSION}.llp")
    save(model, path, {"data": "simulated"})
    texts = [posts[0] for posts in people.posts[:5]]
    recorded = {"texts": texts, "probabilities": model.predict_proba(texts).tolist()}
    path.with_suffix(".json").write_text(json.dumps(recorded, indent=1) + "\n")
