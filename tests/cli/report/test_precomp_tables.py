from benchmarks.papers.precomp_sets import DATA_SETS
from benchmarks.papers.precomp_tables import CONTROLS, Result, render


def test_each_table_pairs_its_own_variants_with_plain_on_the_same_split():
    breast = DATA_SETS[0]
    # Accuracy on three splits, and bytes. PCA is one point behind on each split; the others lose or save too little.
    outcomes = {"Plain": ([90, 94, 98], 1000), "PCA": ([89, 93, 97], 600), "AE": ([80, 80, 80], 100)}
    results = [
        Result(breast.name, name, split, accuracy, accuracy, sent, None, 699, [4, 5])
        for name in (*breast.paper, *CONTROLS)
        for accuracies, sent in [outcomes.get(name, ([90, 94, 98], 800))]
        for split, accuracy in enumerate(accuracies)
    ]
    tables = dict(section.split("\n\n", 1) for section in render(results[::-1]).split("### ")[1:])
    row = "| Breast | PCA | 93.0 ± 4.0 | 97.85 | −1.0 (0.0) | 93.0 ± 4.0 | 97.24 | −1.0 (0.0) | 600 B | 40% |"
    assert [title for title, table in tables.items() if row in table] == ["Table I: compression"]
    assert tables["At least 30% fewer bytes for at most one point"].endswith("| Breast | PCA |")
