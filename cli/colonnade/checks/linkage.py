"""How complete and how distinctive the fields of `link` are."""

from collections.abc import Iterator

from colonnade.checks.findings import Finding
from colonnade_common.alignment.linkage.scheme import ROLES
from colonnade_common.alignment.linkage.tags import Fields, people_of
from colonnade_common.data.tables import Table
from colonnade_common.data.tables.cells import count

_FEW_FINDABLE, _FEW_PRESENT = 0.9, 0.5


def describe_fields(table: Table) -> Iterator[Finding]:
    cells = table.link[people_of(table.ids)]
    if not (people := len(cells)):
        return
    for field in cells:
        sizes, present = field.drop_nulls().unique_counts().to_numpy().astype(float), field.count()
        equal = (sizes * (sizes - 1)).sum()
        sharing = f"1 pair in {present * (present - 1) / equal:,.0f} shares one" if equal else "no two share one"
        yield Finding(
            "warning" if present < _FEW_PRESENT * people else "note",
            f"Linking by {field.name}{', as plain text' * (field.name not in ROLES)}: {present / people:.1%} have it, "
            f"with {count(len(sizes), 'value')}; {sharing}.",
        )
    findable = int(Fields(cells, at_server=False).findable().sum())
    said = f"The fields of `link` tell {findable:,} of {count(people, 'ID')} from all others here."
    if findable < _FEW_FINDABLE * people:
        yield Finding("warning", f"{said} The rest cannot be linked. Add a field, or give each person one ID.")
    else:
        yield Finding("ok", said)
