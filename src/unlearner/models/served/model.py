"""A model that can only be asked."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from unlearner.core.digests import digest, file_digest
from unlearner.core.errors import InputError, RunError
from unlearner.core.progress import Progress, Tick, silent
from unlearner.core.text import words
from unlearner.data.example import Example
from unlearner.data.interface import Interface
from unlearner.models.served import llama_server

if TYPE_CHECKING:
    from unlearner.models.served.client import Client, Completion

_ROOM_TO_THINK = 1024
_BYTES_A_TOKEN = 3
_FEWEST_TO_JUDGE_BY = 8
_GO_ON = "Continue this text from where it stops, without repeating it:"


def is_served(model: object) -> bool:
    name = str(model).strip().lower() if isinstance(model, str | Path) else ""
    is_file = name.endswith(".gguf") and not Path(str(model).strip()).is_dir()
    return name.startswith(("http://", "https://")) or is_file


def open_served(model: str | Path, served_name: str | None = None) -> "ServedModel":
    """Nothing is started or sent yet."""
    name = str(model).strip()
    if "://" not in name:
        file = Path(name).expanduser().absolute()
        llama_server.require_servable(file)
        return ServedModel(file=file)
    try:
        url = urlsplit(name)
        has_host = bool(url.hostname) and url.port != 0
    except ValueError:
        has_host = False
    if not has_host:
        raise InputError("The model's URL has no valid host and port.")
    if url.username or url.password or url.query:
        raise InputError("A key in the URL would reach the report. Put it in OPENAI_API_KEY.")
    path = url.path.rstrip("/").removesuffix("/completions").removesuffix("/chat") or "/v1"
    address = url._replace(path=path, fragment="").geturl()
    return ServedModel(url=address, served_name=unquote(url.fragment) or served_name)


@dataclass(eq=False)
class ServedModel:
    url: str = ""
    served_name: str | None = None
    file: Path | None = None
    is_chat: bool = True
    """A server does not say. If not, questions go to it as plain text."""
    progress: Progress = field(default_factory=Progress)
    context_length = llama_server.CONTEXT

    def __post_init__(self) -> None:
        self._running = ExitStack()
        self._tokens: dict[str, int] = {}
        self._broken: set[str] = {""}

    @property
    def name(self) -> str:
        return str(self.file or self.url + f"#{self.served_name}" * bool(self.served_name))

    @property
    def folders(self) -> list[Path]:
        return llama_server.parts(self.file) if self.file else []

    @property
    def interface(self) -> Interface:
        own = self._client.dialect.interface
        return own if self.is_chat else replace(own, prefills=own.bare_text, thinks=False)

    def file_digests(self) -> dict[str, str]:
        return self._digests

    def digest(self) -> str:
        return digest([sorted(self._digests.values()) or self.name])

    def close(self) -> None:
        vars(self).pop("_client", None)
        self._running.close()

    def count_tokens(self, text: str) -> int:
        """The server's own count for a reply, and else an estimate."""
        return self._tokens.get(text, -(-len(text.encode(errors="replace")) // _BYTES_A_TOKEN))

    def fits(self, example: Example, new_tokens: int = 1) -> bool:
        return 0 < self.count_tokens(example.as_plain_text()) <= self.context_length - new_tokens

    def is_whole(self, reply: str) -> bool:
        return reply not in self._broken

    def generate(
        self,
        examples: Sequence[Example],
        max_tokens: int,
        *,
        temperature: float = 0.0,
        seed: int = 0,
        until: Callable[[str], bool] | None = None,
        avoid: Sequence[str] = (),
        tick: Tick = silent,
    ) -> list[str]:
        if not examples:
            return []
        client, rng = self._client, Random(seed)
        dialect, asked = client.dialect, list(map(self._as_sent, examples))

        def reply(example: Example, own_seed: int) -> str:
            thinks = example.thinking or (dialect.always_thinks and bool(example.prompt))
            room = max_tokens + _ROOM_TO_THINK * thinks
            fields = dialect.fields(example, list(avoid))
            said = client.complete(example, room, temperature=temperature, seed=own_seed, **fields)
            text = _up_to(said.text, until)
            if text == said.text:
                self._tokens[text] = room if said.finish == "length" else said.tokens or 0
                if _is_cut_off(said, room, thinks):
                    self._broken.add(text)
            return text

        ticks = (tick, self.progress.stage("Waiting for the server"))
        replies: list[str] = []
        pool = ThreadPoolExecutor(llama_server.SLOTS)
        try:
            for text in pool.map(reply, asked, [rng.getrandbits(31) for _ in asked]):
                replies.append(text)
                for each in ticks:
                    each(len(replies), len(asked))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        self._require_replies(asked, replies)
        return replies

    def _as_sent(self, example: Example) -> Example:
        if not self.is_chat:
            example = Example(prefill=example.as_plain_text())
        if self._client.dialect.interface.takes(example):
            return example
        # Good enough for writing material. The audit puts no probe in this way.
        prompt = f"{example.prompt}\n\n{_GO_ON}\n{example.prefill}".strip()
        return replace(example, prompt=prompt, prefill="")

    def _require_replies(self, asked: Sequence[Example], replies: Sequence[str]) -> None:
        own = [r for e, r in zip(asked, replies, strict=True) if e.prompt and not e.prefill]
        if len(own) >= _FEWEST_TO_JUDGE_BY and 2 * sum(map(self.is_whole, own)) < len(own):
            raise RunError(f"Most replies from {self.name} are empty or cut off.")

    @cached_property
    def _client(self) -> "Client":
        from unlearner.models.served.client import Client

        if self.file:
            client = Client(*self._running.enter_context(llama_server.serving(self.file)), "gguf")
        else:
            client = Client(self.url, os.environ.get("OPENAI_API_KEY") or "none", self.served_name)
            self.served_name = client.served_name
        self._running.callback(client.close)
        return client

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {path.name: file_digest(path) for path in self.folders}


def _is_cut_off(reply: "Completion", room: int, thinks: bool) -> bool:
    """By a limit of the server's own, or before its reasoning had led to an answer."""
    if reply.finish != "length":
        return False
    written = min(reply.tokens or room, 2 * len(reply.text.encode(errors="replace")))
    is_thinking = not reply.content or reply.content.count("<think>") > reply.text.count("</think>")
    return written < room or (thinks and is_thinking)


def _up_to(text: str, until: Callable[[str], bool] | None) -> str:
    """Where a local model would have been stopped."""
    ends = sorted({end for word in words(text) for end in (word.start, word.end)}) if until else []
    return next((text[:end] for end in ends if until and until(text[:end])), text)
