"""The keys of an entry of the kind `sql`."""

from typing import Literal

from pydantic import Field

from practicum.sections import Section


class SqlOptions(Section):
    query_seconds: float = Field(gt=0, le=3600, description="A query is killed after this long.")
    query_memory_mb: int = Field(ge=64, description="A query is killed when it takes more memory than this.")
    max_rows: int = Field(ge=50, le=1_000_000, description="A longer result is cut off and cannot be an answer.")
    preview_rows: int = Field(ge=1, le=100, description="Rows of a result that the agent is shown.")
    schema_characters: int = Field(
        ge=1, description="A longer schema is not shown whole: each question gets the five tables that suit it best."
    )
    joins: Literal["implied", "written"] = Field(
        description="`implied` demonstrations leave joins for the tool to add; `written` ones are plain SQL."
    )
    names: Literal["held", "free"] = Field(
        description="`held` lets a greedy agent write only names that exist. Sampling is always free."
    )
    novel_share: float = Field(ge=0, le=0.5, description="Share of the test split whose composition is never trained.")
    only: list[str] = Field(description="Of a project's several databases, those to make problems from; `[]` is all.")
