"""The settings that say where a party's table is and how to read it."""

from typing import Literal

from pydantic import Field, field_validator

from colonnade_common.config.base import FilePath, Settings

ColumnType = Literal["number", "category", "date"]


class FormatSettings(Settings):
    """How the file was saved. Set only what an error message asks for."""

    separator: str | None = Field(
        None, description="The character between cells. By default a comma, semicolon, tab or bar, as the file has it."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark. By default the numbers decide; set it when all of them look like `1,234`."
    )
    encoding: str = Field("utf-8", description='The encoding of a text file, such as "cp1252" or "utf-16".')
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
    not_missing: list[str] = Field(
        [], description='Usual spellings of a missing value that are real values in this table, such as "NA".'
    )
    date: str | None = Field(
        None, description='The strftime format of dates, such as "%d/%m/%Y". Needed when day and month could swap.'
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


class TableSettings(Settings):
    data: FilePath | None = Field(None, description="The party's table: CSV or TSV (also gzipped), Parquet or xlsx.")
    predict_data: FilePath | None = Field(None, description="The table that scoring jobs read.")
    id: str | list[str] | None = Field(
        None, description='The ID column, or a list of columns that make a key. "" is a column with an empty header.'
    )
    exclude: list[str] = Field([], description="Columns that stay out of every job, such as quasi-identifiers.")
    duplicates: Literal["error", "first", "last"] = Field(
        "error", description="What to do when an ID repeats: refuse the table, or keep its first or its last row."
    )
    types: dict[str, ColumnType] = Field(
        {}, description="Types by column name, where the inferred one is wrong: `number`, `category` or `date`."
    )
    format: FormatSettings = Field(FormatSettings(), description="How the file was saved.")

    @field_validator("id")
    @classmethod
    def _distinct_columns(cls, columns: str | list[str] | None) -> str | list[str] | None:
        if isinstance(columns, list) and (not columns or len(set(columns)) < len(columns)):
            raise ValueError("must name at least one column, and none twice")
        return columns

    @property
    def id_names(self) -> list[str]:
        return [self.id] if isinstance(self.id, str) else self.id or []
