"""The memory store as an MCP server."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from unlearner._version import __version__
from unlearner.core.errors import InputError, UnlearnerError
from unlearner.memory import Memory, MemoryKind
from unlearner.memory.entries import Mentions


class _StrictServer(MCPServer):
    """Rejects unknown arguments. The library ignores them, so a misspelt `dry_run` would erase."""

    async def list_tools(self) -> Any:
        tools = await super().list_tools()
        for tool in tools:
            tool.input_schema["additionalProperties"] = False
        return tools

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await self.list_tools():
            known = tool.input_schema.get("properties", {})
            if tool.name == name and (unknown := sorted(arguments.keys() - known.keys())):
                raise ToolError(
                    f"{name} has no argument {', '.join(unknown)}, so nothing was done. "
                    f"It takes: {', '.join(known) or 'none'}."
                )
        return await super().call_tool(name, arguments, context)


@contextmanager
def _showing_errors() -> Iterator[None]:
    """The library shows the client only the message of a `ToolError`."""
    try:
        yield
    except UnlearnerError as error:
        raise ToolError(str(error)) from None


def server(memory: Memory) -> Any:
    """An MCP server with the tools `remember`, `recall`, `forget` and `verify` on this store."""

    def remember(
        text: str,
        subject: str | None = None,
        source: str | None = None,
        derived_from: list[str] | None = None,
        kind: MemoryKind | None = None,
    ) -> dict[str, Any]:
        """Store a memory. Say whom it is about, and the ids of any memories that it draws on."""
        return {"id": memory.add(text, subject, derived_from or (), source=source, kind=kind)}

    def recall(query: str, k: int = 5, subject: str | None = None) -> dict[str, Any]:
        """Find the memories nearest to a query, by meaning and by keywords."""
        return {"hits": [vars(hit) for hit in memory.search(query, k, subject=subject)]}

    def forget(
        ids: list[str] | None = None,
        subject: str | None = None,
        source: str | None = None,
        dry_run: bool = False,
        mentions: Mentions = "review",
    ) -> dict[str, Any]:
        """Remove memories for good, by ids, subject or source, with all derived from them.

        It has succeeded only if `status` is done. If it is incomplete, other memories still name
        the subject. Ask the user, and repeat the call with `mentions` set to remove or to keep.
        """
        options: dict[str, Any] = {"subject": subject, "source": source, "mentions": mentions}
        if not dry_run and (receipt := memory.forget(ids or (), **options)).status != "no_match":
            return receipt.model_dump()
        preview = memory.forget(ids or (), dry_run=True, **options)
        if not (dry_run and preview.matched):
            raise InputError(preview.complaint)
        return preview.as_json()

    def verify() -> dict[str, Any]:
        """Finish any pending removal, and recheck the store and its log."""
        return memory.verify().as_json()

    served = _StrictServer("unlearner", version=__version__, log_level="WARNING")
    # `verify` is not destructive: it removes only what an earlier `forget` has already blocked.
    for tool in (remember, recall, forget, verify):
        hints = ToolAnnotations(
            read_only_hint=tool is recall, destructive_hint=tool is forget, open_world_hint=False
        )
        served.add_tool(_showing_errors()(tool), annotations=hints)
    return served
