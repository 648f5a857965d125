"""An MCP server as a world. One that is started here works in a copy of the data, restored for each episode."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.types import INVALID_PARAMS

from practicum.environments.functions import described_tool
from practicum.environments.messages import ToolResult
from practicum.environments.tools.options import Mcp, ToolCall
from practicum.environments.tools.worlds import STATE, Action
from practicum.errors import EnvironmentFault, PracticumError
from practicum.files import file_hash, remove


class McpServer:
    def __init__(self, config: Mcp, files: Path) -> None:
        self._config, self._files, self._connection = config, files, ExitStack()
        self._home = Path(tempfile.mkdtemp(prefix="practicum-mcp-")).resolve()
        self._folder, self._used = self._home / "files", False
        self._client: Any = None
        self._restore()
        try:
            listed = self._list_tools()
        except EnvironmentFault as fault:
            self.close()
            raise PracticumError(f"Cannot start: {fault}. Check mcp.server in params.yaml.") from None
        self._takes = {tool.name: tool.input_schema.get("properties", {}) for tool in listed}
        self.tools = [described_tool(t.name, t.description or "", self._unfixed(t.input_schema)) for t in listed]
        self._observe = config.observe or [
            ToolCall(tool=tool.name)
            for tool in listed
            if tool.annotations and tool.annotations.read_only_hint and not self._unfixed(tool.input_schema)["required"]
        ]

    def reset(self, seed: int) -> ToolResult:
        if self._used and self._config.reset == "restart":
            self._disconnect()
        if self._used:
            self._restore()
        if isinstance(call := self._config.reset, ToolCall):
            self._must(call)
        self._used = False
        return ToolResult("")

    def step(self, step: Action) -> ToolResult:
        if step != STATE:
            self._used = True
            return self._call(step[0], json.loads(step[1]))
        if self._observe:
            return ToolResult(json.dumps([_parsed(self._must(call)) for call in self._observe], sort_keys=True))
        files = sorted(file for file in self._folder.rglob("*") if file.is_file())
        return ToolResult(json.dumps([[str(file.relative_to(self._folder)), file_hash(file)] for file in files]))

    def close(self) -> None:
        self._disconnect()
        remove(self._home)

    def _must(self, call: ToolCall) -> str:
        if (result := self._call(call.tool, call.arguments)).error:
            raise EnvironmentFault(f"the MCP server refused {call.tool}: {result.text[:200]}")
        return result.text

    def _call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        fixed = {key: value for key, value in self._config.fixed.items() if key in self._takes.get(name, ())}
        with self._connected() as client:
            try:
                result = self._portal.call(client.call_tool, name, arguments | fixed)
            except MCPError as error:
                if error.error.code != INVALID_PARAMS:
                    raise
                return ToolResult(f"Error: {error.error.message}", error=True)
        text = "\n".join(getattr(part, "text", f"({part.type})") for part in result.content)
        text = (text or json.dumps(result.structured_content or "OK")).replace(str(self._folder), ".")
        if isinstance(value := _parsed(text), dict | list):  # its indentation would be tokens
            text = json.dumps(value, ensure_ascii=False)
        return ToolResult(text, error=bool(result.is_error))

    def _list_tools(self) -> list[Any]:
        with self._connected() as client:
            tools = (page := self._portal.call(client.list_tools)).tools
            while cursor := page.next_cursor:
                tools += (page := self._portal.call(partial(client.list_tools, cursor=cursor))).tools
            return list(tools)

    def _unfixed(self, schema: dict[str, Any]) -> dict[str, Any]:
        properties = {
            key: value for key, value in schema.get("properties", {}).items() if key not in self._config.fixed
        }
        return schema | {
            "properties": properties,
            "required": [k for k in schema.get("required", []) if k in properties],
        }

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            if not self._client:
                self._portal = self._connection.enter_context(start_blocking_portal())
                client = Client(self._transport(), read_timeout_seconds=self._config.seconds)
                self._client = self._connection.enter_context(self._portal.wrap_async_context_manager(client))
            yield self._client
        except Exception as error:
            self._disconnect()
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            log = self._home / "log"
            last = log.read_text(errors="replace").strip().rpartition("\n")[2] if log.exists() else ""
            for name in self._config.variables:
                last = last.replace(os.environ.get(name) or name, name)
            raise EnvironmentFault(f"the MCP server failed ({error}{f'; {last[:200]}' * bool(last)})") from None

    def _transport(self) -> Any:
        if isinstance(server := self._config.server, str):
            return server
        # It starts in the copy, so a script of the project is named in full.
        program, *arguments = (str(Path(part).absolute()) if Path(part).is_file() else part for part in server)
        variables = {name: os.environ[name] for name in self._config.variables if name in os.environ}
        program = sys.executable if program == "python" else program
        parameters = StdioServerParameters(command=program, args=arguments, env=variables, cwd=self._folder)
        return stdio_client(parameters, self._connection.enter_context((self._home / "log").open("w")))

    def _disconnect(self) -> None:
        self._client = None
        with suppress(Exception):  # it may have died
            self._connection.close()

    def _restore(self) -> None:
        """The folder itself stays, as the server is in it."""
        self._folder.mkdir(exist_ok=True)
        for entry in self._folder.iterdir():
            remove(entry)
        if self._files.exists():
            shutil.unpack_archive(self._files, self._folder, filter="data")


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
