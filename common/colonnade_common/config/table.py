"""The settings that say where a party's table is and how to read it."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator

from colonnade_common.config.base import FilePath, Settings

ColumnType = Literal["number", "category", "date"]
LinkRole = Annotated[str, Field(pattern=r"^\w{1,30}$")]
MOST_LINK_FIELDS = 8  # the helper keeps a pair's comparisons in one word, with a byte for each


class FormatSettings(Settings):
    """How the file was saved. Set only what an error message asks for."""

    separator: str | None = Field(
        None, description="The character between cells. By default a comma, semicolon, tab or bar, as the file has it."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark. By default the numbers decide; set it when all of them look like `1,234`."
    )
    encoding: str = Field("utf-8", description='The encoding of the text, such as "cp1252" or "utf-16".')
    header: bool = Field(
        True, description="Whether a row names the columns. Without one they are `column_1`, `column_2` and so on."
    )
    skip_rows: int | None = Field(
        None, ge=0, description="How many lines stand above the table. By default a title is found and skipped."
    )
    sheet: str | None = Field(None, description="The sheet of a workbook. Needed when several sheets hold tables.")
    missing: list[str] = Field(
        [], description="Further spellings of a missing value, beside a blank, `NA`, `?` and the other usual ones."
    )
    missing_in: dict[str, list[str]] = Field(
        {}, description='Spellings of a missing value that hold in one column only, such as { smoking = ["-1"] }.'
    )
    not_missing: list[str] = Field(
        [], description='What would be taken for missing but is a real value in this table, such as "NA" or "999".'
    )
    date: str | None = Field(
        None, description='The strftime format of dates, such as "%d/%m/%Y". Needed when day and month could swap.'
    )
    detection_limits: Literal["limit", "half"] | None = Field(
        None, description="Reads `<0.5` among numbers as its `limit`, or as `half` of it. `>90` is then 90."
    )

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator == "\\t":
            return "\t"
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise ValueError('must be one ASCII character, such as ";" or "\\t"')
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError('must name a text encoding, such as "utf-8", "cp1252" or "utf-16"') from None
        return encoding


class QuerySettings(Settings):
    """A table that a database returns."""

    query: str = Field(min_length=1, description="One SQL SELECT.")
    url_env: str = Field(description="The environment variable that holds the database's URL, with its password.")
    read_only_account: bool = Field(
        False, description="Confirms that the account can only read. Needed except for SQLite and PostgreSQL."
    )

    @field_validator("url_env")
    @classmethod
    def _no_url(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError('must be the name of an environment variable, such as "LAB_DB", and not the URL itself')
        return name

    @property
    def name(self) -> str:
        """What messages call the table, as they call a file by `Path.name`."""
        return f"the query on {self.url_env}"

    def __str__(self) -> str:
        return self.name


Location = Path | QuerySettings


class TableSettings(Settings):
    data: FilePath | QuerySettings | None = Field(None, description="The party's table: a file, or an SQL query.")
    predict_data: FilePath | QuerySettings | None = Field(None, description="The table that scoring jobs read.")
    accept_drift: bool = Field(
        False, description="Score even when a column or a signal is plainly no longer what the model was trained on."
    )
    id: str | list[str] | None = Field(
        None, description='The ID column, or a list of columns that make a key. "" is a column with an empty header.'
    )
    id_match: Literal["exact", "loose"] = Field(
        "exact",
        description="`loose` ignores case, accents, spaces, punctuation and leading zeros. All parties need the same.",
    )
    link: dict[LinkRole, str] = Field(
        {},
        max_length=MOST_LINK_FIELDS,
        description="Match people by these columns, and not by `id`. Each has a role: `first_name`, `last_name`, "
        "`birth_date`, `sex`, `postcode`, `number`, or any other for text. All parties need the same roles.",
    )
    link_features: list[Literal["birth_date", "sex"]] = Field(
        [], description="The roles of `link` that are features too: `birth_date`, for age, and `sex`."
    )
    exclude: list[str] = Field([], description="Columns that stay out of every job, such as quasi-identifiers.")
    audit_only: list[str] = Field(
        [], description="Columns that are never features, and that `evaluate --by` may divide by, such as sex."
    )
    duplicates: Literal["error", "first", "last", "aggregate", "keep"] = Field(
        "error",
        description="When an ID repeats: refuse the table, keep its first or last row, or combine its rows. The server "
        "can also `keep` them all, such as one customer's loans.",
    )
    duplicates_across: list[str] = Field(
        [],
        description="Confirms `duplicates` for rows that differ in these columns, such as dates or names of measures.",
    )
    types: dict[str, ColumnType] = Field(
        {}, description="Types by column name, where the inferred one is wrong: `number`, `category` or `date`."
    )
    format: FormatSettings = Field(FormatSettings(), description="How the file was saved.")

    @field_validator("data", "predict_data", mode="wrap")
    @classmethod
    def _file_or_query(cls, value: object, handler: ValidatorFunctionWrapHandler) -> object:
        # Left to the union, a fault would be reported once for each member, and with the value, which may be a secret.
        if isinstance(value, dict):
            return QuerySettings.model_validate(value)
        if not isinstance(value, str | Location | None) or (isinstance(value, str) and "://" in value):
            raise ValueError('must be the path of a file, or { query = "SELECT …", url_env = "VARIABLE" }')
        return handler(value)

    @field_validator("id")
    @classmethod
    def _distinct_columns(cls, columns: str | list[str] | None) -> str | list[str] | None:
        if isinstance(columns, list) and (not columns or len(set(columns)) < len(columns)):
            raise ValueError("must name at least one column, and none twice")
        return columns

    @field_validator("link")
    @classmethod
    def _enough_fields(cls, link: dict[str, str]) -> dict[str, str]:
        if link and (len(link.keys() - {"sex"}) < 2 or len(set(link.values())) < len(link)):
            raise ValueError("needs at least two roles beside sex, each with a column of its own")
        return link

    @property
    def id_names(self) -> list[str]:
        return [self.id] if isinstance(self.id, str) else self.id or []
