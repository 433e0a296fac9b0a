"""Self-contained pages about a finished job. None holds an ID, a seed or a path."""

from pathlib import Path

from colonnade.report.records import read_predictions, read_record, read_summary
from colonnade_common.data.tables import write_csv
from colonnade_common.storage import folders
from colonnade_common.storage.files import write_atomically


def write_report(folder: Path) -> Path:
    """Write the pages of one party's folder from its other files, and return the path of the main one."""
    from colonnade.report import effects, evaluation, page, scorecard, site, table_one

    summary, pages = read_summary(folder), {}
    if "table_one" in summary:
        write_csv(table_one.as_frame(summary), folder / folders.TABLE_ONE_CSV)
        pages[folders.TABLE_ONE] = table_one.render(summary)
    if "kaplan_meier" in summary:
        write_csv(table_one.curves_frame(summary), folder / folders.CURVES_CSV)
    if summary.get("model") in summary and (table := effects.as_frame(page.results_of(summary))) is not None:
        write_csv(table, folder / folders.EFFECTS_CSV)
    if summary.get("model") in summary and (table := scorecard.as_frame(page.results_of(summary))) is not None:
        write_csv(table, folder / folders.SCORECARD_CSV)
    if "groups" in summary:
        write_csv(evaluation.as_frame(summary), folder / folders.GROUPS_CSV)
        pages[folders.REPORT] = evaluation.render(summary)
    if "asked" in summary:
        pages[folders.REPORT] = site.render(summary)
    elif not pages:
        pages[folders.REPORT] = page.render(record := read_record(folder), read_predictions(folder, record))
    for name, text in pages.items():
        write_atomically(folder / name, text.encode())
    return folder / next(iter(pages))
