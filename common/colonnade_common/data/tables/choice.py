"""Which columns of a table are read, and as what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables.cells import quote_some
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.header import Header
from colonnade_common.data.tables.reading import Reading
from colonnade_common.errors import ConfigError


@dataclass(frozen=True)
class Choice:
    """Numbers are positions in the file."""

    scoring: bool
    keys: dict[str, int]
    texts: dict[str, int]
    features: dict[str, int]
    unnamed: list[int]
    excluded: list[str]
    known: dict[int, Reading]  # from `types`, or from training
    missing: dict[int, list[str]]  # the spellings that hold in one column
    across: set[int]  # where the site confirms that one ID's rows may differ
    link: dict[str, int]  # by role
    trained: Mapping[str, Reading]


def choose_columns(
    source: Source,
    settings: TableSettings,
    text: Sequence[str],
    columns: Mapping[str, str] | None,
    trained: Mapping[str, Reading],
    *,
    dates: Sequence[str] = (),
    only: Sequence[str] | None = None,
    also: Sequence[str] = (),
) -> Choice:
    """In scoring, `columns` has the model's features and their types. Settings may then name absent columns.

    Those of `also` that the table has, and does not exclude, are then read too, as in training.
    """
    header, where = Header(source), f" under [{source.section}]" if source.section else ""
    keys, texts = header.find(settings.id_names, " to take IDs from"), header.find(text, "")
    linking = header.find(list(settings.link.values()), f" to link by{where}")
    link = {role: linking[name] for role, name in settings.link.items()}
    excluded = {position for name in settings.exclude for position in header.matches(name)}
    wanted = {position for name in also for position in header.matches(name)} - excluded
    excluded |= {position for name in settings.audit_only for position in header.matches(name)}
    across = {position for name in settings.duplicates_across for position in header.matches(name)}
    missing = {
        position: [word.strip() for word in words]
        for name, words in settings.format.missing_in.items()
        for position in header.matches(name)
    }
    declared = {position: kind for name, kind in settings.types.items() for position in header.matches(name)}
    known = {at: Reading("ID", date="" if declared[at] == "date" else None) for at in keys.values() if at in declared}
    if columns is not None:
        columns = {**columns, **{name: "date" for name in dates if header.matches(name)}}
        features = header.find(list(columns), ", which the model was trained on")
        if barred := [name for name, position in features.items() if position in excluded]:
            raise ConfigError(
                f"The model was trained on {quote_some(barred)}, which exclude or audit_only{where} now keeps out. "
                "Train a new model, or change that."
            )
        known = {at: trained[name] for name, at in keys.items() if name in trained} | known
        known |= {at: replace(trained.get(name, Reading("")), type=columns[name]) for name, at in features.items()}
        wanted -= {*features.values(), *keys.values(), *texts.values()}
        features |= {source.names[at]: at for at in sorted(wanted)}
        known |= {at: Reading(declared[at]) for at in wanted if at in declared}
        return Choice(True, keys, texts, features, [], [], known, missing, across, link, trained)

    header.require(settings.exclude, f" to leave out (exclude{where})" if where else " to leave out", ConfigError)
    header.require(settings.audit_only, f" for audit_only{where}", ConfigError)
    header.require(list(settings.types), f" to give a type{where}", ConfigError)
    header.require(list(settings.format.missing_in), f" to give a missing value{where}", ConfigError)
    header.require(settings.duplicates_across, f" for duplicates_across{where}", ConfigError)
    dated = header.find(dates, " to take dates from")
    taken = {*dated.values(), *keys.values(), *texts.values(), *excluded}
    taken |= {position for role, position in link.items() if role not in settings.link_features}
    free = [position for position in range(len(source.names)) if position not in taken]
    named = [source.names[position] for position in free if source.names[position]] if only is None else only
    features = header.find([name for name in named if name not in dated], "")
    if barred := [name for name, at in (features | texts).items() if at in excluded and only is not None]:
        raise ConfigError(f"`columns`{where} needs {quote_some(barred)}, which exclude keeps out. Change one of them.")
    features |= dated
    known |= {position: Reading(declared[position]) for position in features.values() if position in declared}
    known |= {position: Reading("category") for position in texts.values() if declared.get(position) == "category"}
    known |= {position: Reading("date", local=True) for position in dated.values()}
    unnamed = [position for position in free if not source.names[position]]
    return Choice(
        False,
        keys,
        texts,
        features,
        unnamed,
        [source.names[at] for at in sorted(excluded)],
        known,
        missing,
        across,
        link,
        trained,
    )
