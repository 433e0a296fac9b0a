import numpy as np
import polars as pl
import pytest

ROWS = 1000


@pytest.fixture(scope="session")
def people():
    """`age` drives two of the lab's columns, and `postcode` has nothing to do with any."""
    random = np.random.default_rng(0)
    age, own, *noise = random.normal(size=(8, ROWS))
    lab = {"a": age + 0.4 * noise[0], "b": age + 0.4 * noise[1], "c": noise[2], "d": noise[3], "e": noise[4] > 0}
    margin = own + lab["c"] + 0.5 * lab["a"]
    return pl.DataFrame(
        {
            "id": [f"p{row}" for row in random.permutation(ROWS)],
            "own": own,
            **lab,
            "age": age,
            "postcode": random.choice(["N1", "E2", "W3"], ROWS),
            "name": [f"person {row}" for row in range(ROWS)],
            "ill": (margin + random.logistic(size=ROWS) > 0.8).astype(int),
            "stage": np.array(["early", "late", "middle"])[np.digitize(margin + noise[5], [-0.7, 0.7])],
            "days": margin + noise[5],
        }
    )


@pytest.fixture(scope="session")
def federation(people):
    def build(label="ill"):
        lab = people.select("id", *"abcde", "age", "postcode", "name").sample(fraction=1, shuffle=True, seed=1)
        return {
            "job": {"seed": 1, "baseline": False},
            "splitnn": {"epochs": 10, "batch_size": 64, "learning_rate": 0.005},
            "trees": {"rounds": 5, "bins": 8},
            "server": {"data": people.select("id", "own", label), "id": "id", "label": label},
            "clients": {"lab": {"data": lab, "id": "id", "exclude": ["age", "postcode", "name"]}},
        }

    return build
