"""The keys of an entry of the kind `tools`."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from practicum.sections import Address, Section

EXAMPLE = "practicum.environments.tools.example"


class ToolCall(Section):
    tool: str
    arguments: dict[str, Any] = Field(default={})


class Mcp(Section):
    server: list[str] | Address = Field(min_length=1, description="The command that starts it, or its URL.")
    reset: Literal["restart", "files"] | ToolCall = Field(
        "restart", description="How it is put back for an episode. Its folder is first restored from the data."
    )
    observe: list[ToolCall] = Field(default=[], description="Calls whose results are its state.")
    fixed: dict[str, Any] = Field(default={}, description="Arguments that are always sent, and hidden from the agent.")
    variables: list[str] = Field(default=[], description="Names of environment variables to pass on to it.")
    seconds: float = Field(default=30, gt=0, description="A call that takes longer is a fault.")

    @model_validator(mode="after")
    def _can_be_reset(self) -> Self:
        if isinstance(self.server, str) and not self.server.startswith(("http://", "https://")):
            raise ValueError("write a command as a list, such as [python, -m, my_server]")
        if isinstance(self.server, str) and not isinstance(self.reset, ToolCall):
            raise ValueError("a server with a URL needs `reset` to be a call, as training tries its tools at random")
        return self


class ToolsOptions(Section):
    functions: str | None = Field(
        default=None, description="A Python file of the project. By default, the example shop."
    )
    mcp: Mcp | None = None
    offered: list[str] = Field(default=["*"], min_length=1, description="Names of the tools to offer; `*` is any text.")
    values: dict[str, list[Any]] = Field(default={}, description="Examples by argument, beside those in the state.")
    lookups: int = Field(default=2, ge=0, le=8, description="How many calls deep an argument may have to be looked up.")
    characters: int = Field(default=1000, ge=20, description="A longer result is cut off.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.functions and self.mcp:
            raise ValueError("set either functions or mcp")
        return self
