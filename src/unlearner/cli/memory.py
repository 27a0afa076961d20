"""`unlearner memory`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import unlearner
from unlearner.cli import options
from unlearner.cli.options import Json, option, repeatable, single
from unlearner.cli.terminal import say, showing_progress
from unlearner.core.errors import InputError, require_extra
from unlearner.core.files import parse_unambiguous_json

if TYPE_CHECKING:
    from unlearner.memory import Entry, Memory, Receipt

app = typer.Typer(no_args_is_help=True)
_WEIGHTS = "With the weights"
_SubjectOption = Annotated[str | None, option("--subject", "NAME", "Whom it is about.")]
_SourceOption = Annotated[str | None, option("--source", "NAME", "Where it came from.")]
_KindOption = Annotated[
    Literal["episode", "summary", "reflection", "entity"] | None,
    typer.Option(case_sensitive=False, help="The kind of memory."),
]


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
def add(
    context: typer.Context,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    subject: _SubjectOption = None,
    source: _SourceOption = None,
    derived_from: Annotated[
        list[str] | None, option("--derived-from", "ID", "A memory that it draws on. Repeatable.")
    ] = None,
    kind: _KindOption = None,
    allow_repeat: Annotated[
        bool, option("--allow-repeat", None, "Store it even if it was once forgotten.")
    ] = False,
) -> None:
    """Store a memory, and print its id."""
    from unlearner.memory import Draft

    draft = Draft(text, subject, derived_from or (), source, kind, allow_repeat=allow_repeat)
    draft.check()
    with _opened(context, create=not derived_from) as memory:
        print(*memory.add_many([draft]))


@app.command()
def search(
    context: typer.Context,
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    count: Annotated[int, typer.Option("-k", "--k", metavar="N", help="How many.")] = 5,
    subject: _SubjectOption = None,
    source: _SourceOption = None,
    kind: _KindOption = None,
    as_json: Json = False,
) -> None:
    """Find memories by meaning and by keywords."""
    with _opened(context) as memory:
        hits = memory.search(query, count, subject=subject, source=source, kind=kind)
    _print(list(map(vars, hits)) if as_json else None, map(_line, hits))


@app.command()
@options.passes_on(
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
    subject: _SubjectOption = None,
    source: _SourceOption = None,
    mentions: Annotated[
        Literal["review", "remove", "keep"],
        typer.Option(case_sensitive=False, help="For other memories that name the subject."),
    ] = "review",
    dry_run: Annotated[bool, option("--dry-run", None, "Show what would be removed.")] = False,
    as_json: Json = False,
    **given: Any,
) -> None:
    """Remove memories, and all that was derived from them."""
    ids = [*(named or ()), *(flagged or ())]
    keywords = options.keywords(given)
    has_model = "model" in keywords
    if has_model != ("out" in keywords) or (not has_model and any(keywords.values())):
        raise InputError(
            "--model and --out go together. --method, --set, --base, --seed, --device and "
            "--overwrite need them."
        )
    request: dict[str, Any] = {"subject": subject, "source": source, "mentions": mentions}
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
                plan = memory.forget(ids, dry_run=True, **request)
                raise InputError(plan.complaint)
            raise typer.Exit(0 if receipt.status == "done" else 3)
        with showing_progress() as progress:
            result = unlearner.forget_memory(memory, ids, **request, **keywords, progress=progress)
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
def verify(
    context: typer.Context,
    receipt: Annotated[
        str | None, option("--receipt", "FILE", "What `forget --json` printed.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Finish any pending removal, and recheck the store and its log."""
    kept = None if receipt is None else _read_receipt(Path(receipt).expanduser())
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

    try:
        printed = parse_unambiguous_json(path.read_bytes())
        return Receipt.model_validate(printed.get("receipt", printed))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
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
    return [
        state,
        f"Receipt {receipt.id}, log head {receipt.log_head}",
        *_mentions(receipt.mentions),
    ]


def _mentions(lines: list[str]) -> list[str]:
    heading = "These memories stay, though they have a forgotten subject's name or words:"
    return [heading, *lines] if lines else []


def _print(as_json: Any, lines: Iterable[str]) -> None:
    if as_json is not None:
        print(json.dumps(as_json, indent=2))
        return
    for line in lines:
        say(line)
