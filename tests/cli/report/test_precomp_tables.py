from benchmarks.papers.precomp_sets import DATA_SETS
from benchmarks.papers.precomp_tables import CONTROL, Result, render


def test_each_variant_stands_beside_its_sealed_job_and_is_paired_with_plain_on_the_same_split():
    breast = DATA_SETS[0]
    # Accuracy on three splits, and bytes. PCA is one point behind on each split, and sealed a further two.
    outcomes = {"Plain": ([90, 94, 98], 1000), "PCA": ([89, 93, 97], 600)}
    results = [
        Result(breast.name, name, protection, split, accuracy - 2 * loss, accuracy, sent + 100 * loss, [4, 5])
        for name in (*breast.paper, CONTROL)
        for loss, protection in enumerate(["open", "sealed"])
        for accuracies, sent in [outcomes.get(name, ([90, 94, 98], 800))]
        for split, accuracy in enumerate(accuracies)
    ]
    beside, paired = render(results[::-1]).split("\n\n")
    assert "| Breast | PCA | 97.8 | 93.0 ± 4.0 | 97.0 | 91.0 ± 4.0 | 600 B | 700 B |" in beside
    assert "| Breast | PCA | 93.0 ± 4.0 | 97.8 | −1.0 (0.0) | 93.0 | 97.2 | 100% | 40% |" in paired
