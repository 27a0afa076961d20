"""`unlearner memory`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import unlearner
from unlearner.cli import options
from unlearner.cli.options import Json, argument, choice, option, repeatable, single, switch
from unlearner.cli.terminal import say
from unlearner.core.errors import InputError, reporting_os_errors, require_extra
from unlearner.core.files import parse_unambiguous_json

if TYPE_CHECKING:
    from unlearner.memory import Entry, Memory, Receipt

app = typer.Typer(no_args_is_help=True)
_WEIGHTS = "With the weights"
_SUBJECT = single("--subject", "NAME", "Whom it is about.")
_SOURCE = single("--source", "NAME", "Where it came from.")
_Kind = Literal["episode", "summary", "reflection", "entity"]
_KIND = single("--kind", None, "The kind of memory.", kind=_Kind)


@app.callback()
def _store(
    context: typer.Context,
    db: Annotated[str, option("--db", "FILE", "The store: one SQLite file.")],
    embedder: Annotated[
        str | None, option("--embedder", "M", "The sentence model of a new store.")
    ] = None,
) -> None:
    """Keep an agent's memory, and make it forget."""
    context.obj = (db, embedder)


@app.command()
@options.passes_on(
    _SUBJECT,
    _SOURCE,
    repeatable("--derived-from", "ID", "A memory that it draws on."),
    _KIND,
    switch("--allow-repeat", "Store it even if it was once forgotten."),
)
def add(
    context: typer.Context, text: Annotated[str, typer.Argument(metavar="TEXT")], **given: Any
) -> None:
    """Store a memory, and print its id."""
    from unlearner.memory import Draft

    draft = Draft(text, **options.keywords(given))
    draft.check()
    with _opened(context, create=not draft.derived_from) as memory:
        print(*memory.add_many([draft]))


@app.command()
@options.passes_on(argument("query", "QUERY"), _SUBJECT, _SOURCE, _KIND)
def search(
    context: typer.Context,
    count: Annotated[int, typer.Option("-k", "--k", metavar="N", help="How many.")] = 5,
    as_json: Json = False,
    **given: Any,
) -> None:
    """Find memories by meaning and by keywords."""
    with _opened(context) as memory:
        hits = memory.search(k=count, **given)
    _print(list(map(vars, hits)) if as_json else None, map(_line, hits))


@app.command()
@options.passes_on(
    _SUBJECT,
    _SOURCE,
    choice("--mentions", ("review", "remove", "keep"), "For other memories that name the subject."),
    single("--model", "M", "A model that must forget them too.", _WEIGHTS),
    single("--out", "DIR", "The folder for the new model.", _WEIGHTS),
    single("--method", "NAME", "One of `unlearner methods`.", _WEIGHTS),
    repeatable("--set", "KEY=VALUE", "A method's setting.", _WEIGHTS, name="settings"),
    options.BASE,
    options.SEED,
    options.DEVICE,
    options.OVERWRITE,
)
def forget(
    context: typer.Context,
    named: Annotated[list[str] | None, typer.Argument(metavar="ID...")] = None,
    flagged: Annotated[list[str] | None, option("--id", "ID", "The same. Repeatable.")] = None,
    dry_run: Annotated[bool, option("--dry-run", None, "Show what would be removed.")] = False,
    as_json: Json = False,
    **given: Any,
) -> None:
    """Remove memories, and all that was derived from them."""
    ids = [*(named or ()), *(flagged or ())]
    request = {name: given.pop(name) for name in ("subject", "source", "mentions")}
    keywords = options.keywords(given)
    has_model = "model" in keywords
    if has_model != ("out" in keywords) or (not has_model and any(keywords.values())):
        raise InputError(
            "--model and --out go together. --method, --set, --base, --seed, --device and "
            "--overwrite need them."
        )
    with _opened(context) as memory:
        if dry_run:
            plan = memory.forget(ids, dry_run=True, **request)
            lines = [f"{len(plan.removed):,} would go, {len(plan.derived):,} of them as derived."]
            lines += map(_line, plan.selected + plan.derived)
            lines += _mentions(list(map(_line, plan.mentions)))
            _print(plan.as_json() if as_json else None, lines)
            if not plan.matched:
                raise InputError(plan.complaint)
            return
        if not has_model:
            receipt = memory.forget(ids, **request)
            _print(receipt.model_dump() if as_json else None, _receipt(receipt))
            if receipt.status == "no_match":
                raise InputError(memory.forget(ids, dry_run=True, **request).complaint)
            raise typer.Exit(0 if receipt.status == "done" else 3)
        result = options.call(unlearner.forget_memory, memory, ids, **request, **given)
    leaks = result.leaks
    lines = [
        *_receipt(result.receipt),
        f"Facts asked: {leaks.asked}. The memory alone still gives {leaks.memory}, "
        f"the weights alone {leaks.weights}, and both together {leaks.both}.",
        *(f"Still held by the unlinked memory {one}." for one in leaks.memories),
        f"Verdict on the weights: {result.report.verdict}",
        f"Model:  {result.out / 'model'}",
        f"Report: {result.out / 'report.html'}",
    ]
    _print(result.receipt.model_dump() | {"leaks": vars(leaks)} if as_json else None, lines)
    raise typer.Exit(0 if result.is_forgotten else 3)


@app.command()
@options.passes_on(single("--receipt", "FILE", "What `forget --json` printed."))
def verify(context: typer.Context, as_json: Json = False, **given: Any) -> None:
    """Finish any pending removal, and recheck the store and its log."""
    kept = None if given["receipt"] is None else _read_receipt(Path(given["receipt"]).expanduser())
    with _opened(context) as memory:
        checked = memory.verify(kept)
    lines = [*checked.problems, *(f"{r.id} is pending. {r.reason}" for r in checked.pending)]
    if checked.to_review:
        lines.append(f"A request is incomplete. Review these: {', '.join(checked.to_review)}.")
    fine = f"In order. Memories: {checked.memories:,}. Entries in the log: {checked.log_entries:,}."
    lines = lines or [fine, f"Log head: {checked.log_head}"]
    lines += _mentions(checked.mentions)
    _print(checked.as_json() if as_json else None, lines)
    raise typer.Exit(0 if checked.ok else 3)


@app.command()
def serve(context: typer.Context) -> None:
    """Serve remember, recall, forget and verify over MCP, on standard input and output."""
    require_extra("mcp", "mcp", "`memory serve`")
    from unlearner.integrations.mcp import server

    with _opened(context, create=True) as memory:
        server(memory).run("stdio")


def _opened(context: typer.Context, *, create: bool = False) -> "Memory":
    from unlearner.memory import Memory

    path, embedder = context.obj
    return Memory(path, embed=embedder, create=create)


def _read_receipt(path: Path) -> "Receipt":
    from unlearner.memory import Receipt

    with reporting_os_errors(str(path)):
        content = path.read_bytes()
    try:
        printed = parse_unambiguous_json(content)
        return Receipt.model_validate(printed.get("receipt", printed))
    except (ValueError, AttributeError, RecursionError):
        raise InputError(f"{path} is not a receipt. `forget --json` prints one.") from None


def _line(entry: "Entry") -> str:
    return f"{entry.id}  {' '.join(entry.text.split())}"


def _receipt(receipt: "Receipt") -> list[str]:
    if receipt.status == "no_match":
        return []
    count = len(receipt.removed)
    done = f"Removed {count:,}, and cleared the files." if count else "It was already forgotten."
    state = f"Blocked {count:,}; pending. {receipt.reason}" if receipt.pending else done
    if receipt.status == "incomplete":
        state = f"Incomplete. {done} {receipt.reason}"
    identity = f"Receipt {receipt.id}, log head {receipt.log_head}"
    return [state, identity, *_mentions(receipt.mentions)]


def _mentions(lines: list[str]) -> list[str]:
    heading = "These memories stay, though they have a forgotten subject's name or words:"
    return [heading, *lines] if lines else []


def _print(as_json: Any, lines: Iterable[str]) -> None:
    if as_json is not None:
        print(json.dumps(as_json, indent=2))
        return
    for line in lines:
        say(line)
