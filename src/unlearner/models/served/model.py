"""A model behind a server, which can only generate text."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from multiprocessing.pool import ThreadPool
from pathlib import Path
from random import Random
from urllib.parse import unquote, urlsplit

from unlearner.core.digests import digest, file_digest
from unlearner.core.errors import InputError, RunError
from unlearner.core.progress import Progress
from unlearner.core.text import words
from unlearner.data.example import Example
from unlearner.data.interface import Completion, Ending, Interface
from unlearner.data.probes import LEAD_IN
from unlearner.models.protocols import GenerationOptions, Generator
from unlearner.models.served import llama_server
from unlearner.models.served.client import Client, Response, ServerError
from unlearner.models.served.dialect import Dialect, find_dialect

_REASONING_TOKENS = 1024
"""Tokens that a model gets for its reasoning, on top of those for its reply."""
_BYTES_PER_TOKEN = 3
"""English has about four, and code and other scripts have fewer."""
_FEWEST_TOKENS_TO_RETRY = 32
"""If a server rejects a request for so short a reply, the limit is not the cause."""
_FEWEST_TO_JUDGE_BY = 8
"""From this many replies, a majority of broken ones shows that the server does not work."""
_GO_ON = "Continue this text from where it stops, without repeating it:"


def is_served(model: object) -> bool:
    name = str(model).strip().lower() if isinstance(model, str | Path) else ""
    is_file = name.endswith(".gguf") and not Path(str(model).strip()).is_dir()
    return name.startswith(("http://", "https://")) or is_file


def open_served(model: str | Path, served_name: str | None = None) -> "ServedModel":
    """Check a URL or a GGUF file. Nothing is started or sent yet."""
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
class ServedModel(Generator):
    """A `Generator` for a URL, or for a GGUF file that it serves with llama.cpp."""

    url: str = ""
    served_name: str | None = None
    file: Path | None = None
    is_chat: bool = True
    """A server does not report this. If False, questions are sent as plain text."""
    progress: Progress = field(default_factory=Progress)
    _running: ExitStack = field(default_factory=ExitStack, init=False)

    @property
    def name(self) -> str:
        address = f"{self.url}#{self.served_name}" if self.served_name else self.url
        return str(self.file or address)

    @property
    def folders(self) -> list[Path]:
        return llama_server.parts(self.file) if self.file else []

    @property
    def interface(self) -> Interface:
        own = self._dialect.interface
        return own if self.is_chat else replace(own, prefills=own.bare_text, thinks=False)

    def file_digests(self) -> dict[str, str]:
        return self._digests

    def digest(self) -> str:
        return digest([sorted(self._digests.values()) or self.name])

    def close(self) -> None:
        vars(self).pop("_client", None)
        self._running.close()

    def count_tokens(self, text: str) -> int:
        """An estimate, on the high side."""
        return math.ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)

    def fits(self, example: Example, new_tokens: int = 1) -> bool:
        """Behind a URL the context's length is unknown, so the server is left to object."""
        tokens = self.count_tokens(example.as_plain_text())
        return tokens > 0 and (not self.file or tokens + new_tokens <= llama_server.CONTEXT)

    def complete(self, examples: Sequence[Example], options: GenerationOptions) -> list[Completion]:
        if not examples:
            return []
        client, dialect, rng = self._client, self._dialect, Random(options.seed)
        asked = list(map(self._as_sent, examples))

        def complete_one(job: tuple[Example, int]) -> Completion:
            example, seed = job
            thinks = example.thinking or (dialect.always_thinks and bool(example.prompt))
            tokens = options.max_tokens + (_REASONING_TOKENS if thinks else 0)
            while True:
                try:
                    own = replace(options, max_tokens=tokens, seed=seed)
                    return _completion(example, client.complete(dialect.body(example, own)), own)
                except ServerError as error:
                    # The limit may be more than the server's context leaves room for.
                    if not error.is_rejection or tokens <= _FEWEST_TOKENS_TO_RETRY:
                        raise
                    tokens //= 2

        ticks = (options.tick, self.progress.stage("Waiting for the server"))
        replies: list[Completion] = []
        jobs = [(example, rng.getrandbits(31)) for example in asked]
        # Unlike an executor's threads, these do not hold up the exit after an error or Ctrl-C.
        with ThreadPool(llama_server.SLOTS) as pool:
            for reply in pool.imap(complete_one, jobs):
                replies.append(reply)
                for each in ticks:
                    each(len(replies), len(asked))
        self._require_replies(asked, replies)
        return replies

    def _as_sent(self, example: Example) -> Example:
        if not self.is_chat:
            example = Example(prefill=example.as_plain_text())
        if self._dialect.interface.takes(example):
            return example
        # This is good enough for generating data. The audit never sends a probe in this way.
        prompt = f"{example.prompt}\n\n{_GO_ON}\n{example.prefill}".strip()
        return replace(example, prompt=prompt, prefill="")

    def _require_replies(self, asked: Sequence[Example], replies: Sequence[Completion]) -> None:
        own = [r.ending for e, r in zip(asked, replies, strict=True) if e.prompt and not e.prefill]
        if len(own) >= _FEWEST_TO_JUDGE_BY and 2 * own.count(Ending.BROKEN) > len(own):
            raise RunError(f"Most replies from {self.name} are empty or cut off.")

    @cached_property
    def _dialect(self) -> Dialect:
        dialect = find_dialect(self._client)
        for difference in dialect.differences:
            self.progress.warn(f"The server of {self.name} {difference}.")
        return dialect

    @cached_property
    def _client(self) -> Client:
        if self.file:
            client = Client(*self._running.enter_context(llama_server.serving(self.file)), "gguf")
        else:
            client = Client(self.url, os.environ.get("OPENAI_API_KEY", ""), self.served_name)
            self.served_name = client.served_name
        self._running.callback(client.close)
        return client

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {path.name: file_digest(path) for path in self.folders}


def _completion(example: Example, response: Response, options: GenerationOptions) -> Completion:
    if example.prompt:
        # llama.cpp gives a begun reply back whole.
        response = replace(response, content=response.content.removeprefix(example.prefill))
    text = _up_to(response.text, options.until)
    if text != response.text:
        return Completion(text, Ending.FINISHED, response.other_text)
    return Completion(text, _ending(example, response, options.max_tokens), response.other_text)


def _ending(example: Example, response: Response, limit: int) -> Ending:
    # Some servers say "stop" even at the limit.
    if (response.tokens or 0) >= limit:
        return Ending.TOO_LONG
    if response.is_at_the_limit:
        # Without a count, the text's size shows whether it can have had that many tokens.
        could_be_ours = len(response.text.encode(errors="replace")) >= limit
        return Ending.TOO_LONG if could_be_ours and not response.tokens else Ending.BROKEN
    may_end_at_once = response.is_a_tool_call or example.prefill not in ("", LEAD_IN)
    return Ending.FINISHED if response.content.strip() or may_end_at_once else Ending.BROKEN


def _up_to(text: str, until: Callable[[str], bool] | None) -> str:
    """Cut the text where `until` would have stopped a local model."""
    ends = sorted({end for word in words(text) for end in (word.start, word.end)}) if until else []
    return next((text[:end] for end in ends if until and until(text[:end])), text)
