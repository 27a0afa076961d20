"""The memory store as an MCP server."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from unlearner._version import __version__
from unlearner.core.errors import InputError, UnlearnerError
from unlearner.memory import Kind, Memory


def server(memory: Memory) -> Any:
    served = MCPServer("unlearner", version=__version__, log_level="WARNING")

    def tool(function: Callable[..., dict[str, Any]]) -> None:
        @wraps(function)
        def explained(**arguments: Any) -> dict[str, Any]:
            try:
                return function(**arguments)
            except UnlearnerError as error:
                raise ToolError(str(error)) from None

        served.add_tool(explained)

    @tool
    def remember(
        text: str,
        subject: str | None = None,
        source: str | None = None,
        derived_from: list[str] | None = None,
        kind: Kind | None = None,
    ) -> dict[str, Any]:
        """Store a memory. Say whom it is about, and the ids of any memories that it draws on."""
        return {"id": memory.add(text, subject, derived_from or (), source=source, kind=kind)}

    @tool
    def recall(query: str, k: int = 5, subject: str | None = None) -> dict[str, Any]:
        """Find the memories nearest to a query, by meaning and by keywords."""
        return {"hits": [vars(hit) for hit in memory.search(query, k, subject=subject)]}

    @tool
    def forget(
        ids: list[str] | None = None,
        subject: str | None = None,
        source: str | None = None,
        dry_run: bool = False,
    ) -> dict[str, Any]:
        """Remove memories for good, by ids, subject or source, with all derived from them.

        It has succeeded only if `status` is done. `mentions` lists memories that stay, though
        they may concern the request.
        """
        request: dict[str, Any] = {"ids": ids or (), "subject": subject, "source": source}
        if not dry_run and (receipt := memory.forget(**request)).status != "no_match":
            return receipt.model_dump()
        preview = memory.forget(**request, dry_run=True)
        if not (dry_run and preview.matched):
            raise InputError(preview.complaint)
        return preview.as_json()

    @tool
    def verify() -> dict[str, Any]:
        """Finish any pending removal, and recheck the store and its log."""
        return memory.verify().as_json()

    return served
