"""Settings of secure feature selection."""

from pydantic import Field

from colonnade_common.config.base import Settings

MAX_SURVIVORS = 1000  # in one elimination, whose rounds grow with their number, and its time with their cube
_ROWS_PER_COLUMN = 5


class SelectSettings(Settings):
    alpha: float = Field(0.05, gt=0, le=1, description="The level of the joint F test that a column must pass to stay.")
    keep: int | None = Field(
        None,
        ge=1,
        description="How many columns pass the screen, over all parties. By default all, when there are five "
        "training rows or more to a column; otherwise a quarter of the columns, at most 1,000.",
    )
    eliminate: bool = Field(
        True, description="Whether the joint elimination follows the screen. It takes up to 1,000 survivors."
    )
    accept_label_exposure: bool = Field(
        False,
        description="Lift the server's limit on bits, so that the columns that stay may give the labels away.",
    )

    def keep_of(self, *, rows: int, columns: int) -> int:
        if self.keep is None and rows < _ROWS_PER_COLUMN * columns:
            return max(1, min(columns // 4, MAX_SURVIVORS))
        return self.keep or columns
