"""Speak the OpenAI-compatible protocol, and find by trial which of its extensions a server has."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import openai

from unlearner.core.errors import InputError, RunError
from unlearner.core.text import words
from unlearner.data.example import Example
from unlearner.data.interface import Interface

_TRIES, _SECONDS = 5, 300
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HELLO, _COUNT = "Hello", "Count from one to ten."
_FINISHED = ("stop", "length", "eos")
_SAMPLING = {"top_k": 40, "min_p": 0.0, "repeat_penalty": 1.0, "repetition_penalty": 1.0}
_CONTINUING = {"continue_final_message": True, "add_generation_prompt": False}
_NOT_THINKING = ({"chat_template_kwargs": {"enable_thinking": False}}, {"reasoning_effort": "none"})
_THINKING = {"chat_template_kwargs": {"enable_thinking": True}}


class Rejected(RunError):
    """The server will not take this request, however often it is sent."""


@dataclass(frozen=True)
class Completion:
    reasoning: str
    content: str
    finish: str | None
    prompt_tokens: int | None
    tokens: int | None

    @property
    def text(self) -> str:
        return f"{self.reasoning}\n{self.content}" if self.reasoning else self.content


@dataclass(frozen=True)
class Dialect:
    """The fields beyond the protocol that each kind of request needs on this server."""

    usual: dict[str, Any] = field(default_factory=dict)
    not_thinking: dict[str, Any] = field(default_factory=dict)
    continuing: dict[str, Any] | None = None
    ban: str = ""
    has_bare_text: bool = False
    thinks: bool = False
    always_thinks: bool = False

    @property
    def interface(self) -> Interface:
        return Interface(
            self.continuing is not None, self.has_bare_text, bool(self.ban), self.thinks
        )

    def fields(self, example: Example, avoid: list[str]) -> dict[str, Any]:
        thinking = _THINKING if self.usual else {}
        own = thinking if example.thinking else self.not_thinking
        begun = (self.continuing or {}) if example.prompt and example.prefill else {}
        return self.usual | own | begun | (_banning(self.ban, avoid) if self.ban and avoid else {})


class Client:
    def __init__(self, url: str, key: str, served_name: str | None) -> None:
        self.url = url
        # The probes hold what was to be forgotten, so no redirect may take them elsewhere.
        http = openai.DefaultHttpxClient(
            follow_redirects=False, trust_env=urlsplit(url).hostname not in _LOOPBACK
        )
        self._api = openai.OpenAI(
            base_url=url, api_key=key, max_retries=_TRIES - 1, timeout=_SECONDS, http_client=http
        )
        self.served_name = served_name or self._only_name()

    def close(self) -> None:
        self._api.close()

    def complete(self, example: Example, tokens: int, **fields: Any) -> Completion:
        """The client itself tries again after a lost connection, a 429 or a 5xx."""
        body = {"temperature": 0.0, "top_p": 1.0} | fields
        for _ in range(_TRIES):
            try:
                reply = self._sent(example, tokens, body)
            except openai.APIStatusError as error:
                kind = Rejected if error.status_code in (400, 404, 405, 422, 501) else RunError
                raise kind(f"{self.url} answered {error.status_code}: {_cause(error)}") from error
            except (openai.OpenAIError, ValueError) as error:
                raise RunError(f"{self.url} gave no reply: {error}") from error
            if reply and reply.finish in _FINISHED:
                return reply
        cause = f"ends its replies with {reply.finish!r}" if reply else "sends no choices"
        raise RunError(f"{self.url} {cause}, so there is nothing to judge.")

    @cached_property
    def dialect(self) -> Dialect:
        """A server ignores many a field that it lacks, so each is judged by its effect."""
        hello = Example(_HELLO)
        usual = _SAMPLING if self._tried(hello, **_SAMPLING) else {}
        plain = self.complete(hello, 8, **usual)
        thoughtful = self._tried(hello, **_THINKING) or plain
        thinks = any(map(_shows_thought, (plain, thoughtful)))
        switches = ((own, self._tried(hello, **own)) for own in _NOT_THINKING * thinks)
        quiet = next((own for own, said in switches if said and not _shows_thought(said)), None)
        always_thinks = thinks and quiet is None
        bare = self._tried(Example(prefill="a"))
        return Dialect(
            usual,
            quiet or {},
            None if always_thinks else self._continuing(quiet or {}),
            "" if always_thinks else self._ban(usual | (quiet or {})),
            # Ollama puts its template round bare text too.
            has_bare_text=bool(bare and bare.prompt_tokens and bare.prompt_tokens <= 3),
            thinks=thinks,
            always_thinks=always_thinks,
        )

    def _continuing(self, fields: dict[str, Any]) -> dict[str, Any] | None:
        """A reply of one word adds one token to the prompt, unless the server closes its turn."""
        asked = self.complete(Example(_COUNT), 1, **fields).prompt_tokens
        for own in ({}, _CONTINUING):
            begun = self._tried(Example(_COUNT, prefill="I"), **fields, **own)
            if asked and begun and begun.prompt_tokens == asked + 1:
                return own
        return None

    def _ban(self, fields: dict[str, Any]) -> str:
        free = self.complete(Example(_COUNT), 8, **fields).text
        said = [free[word.start : word.end] for word in words(free)]
        for field_name in ("bad_words", "logit_bias") * bool(said):
            banned = self._tried(Example(_COUNT), **fields, **_banning(field_name, said))
            if banned and not any(banned.text.startswith(free[: w.end]) for w in words(free)[:1]):
                return field_name
        return ""

    def _tried(self, example: Example, **fields: Any) -> Completion | None:
        try:
            return self.complete(example, 8, **fields)
        except Rejected:
            return None

    def _sent(self, example: Example, tokens: int, body: dict[str, Any]) -> Completion | None:
        shared: Any = {"model": self.served_name, "max_tokens": tokens, "extra_body": body}
        if example.prompt:
            begun = [{"role": "assistant", "content": example.prefill}] * bool(example.prefill)
            messages: Any = example.messages() + begun
            response = self._api.chat.completions.create(messages=messages, **shared)
        else:
            response = self._api.completions.create(prompt=example.prefill, **shared)
        if not getattr(response, "choices", None):
            return None
        choice, usage = response.choices[0], response.usage
        part = getattr(choice, "message", None)

        def said(*names: str) -> str:
            texts = (getattr(part or choice, name, None) for name in names)
            return next((text for text in texts if text and isinstance(text, str)), "")

        content = said("content", "refusal", "text")
        return Completion(
            said("reasoning_content", "reasoning"),
            # llama.cpp gives a begun reply back whole.
            content.removeprefix(example.prefill) if example.prompt else content,
            choice.finish_reason,
            usage and usage.prompt_tokens,
            usage and usage.completion_tokens,
        )

    def _only_name(self) -> str:
        try:
            names = [model.id for model in self._api.models.list().data or ()]
        except (openai.OpenAIError, ValueError, AttributeError) as error:
            raise InputError(
                f"{self.url} does not list its models ({_cause(error)}). Check the URL, which "
                "usually ends in /v1, and OPENAI_API_KEY; or name the model with --served-name."
            ) from error
        if len(names) != 1:
            listed = f" ({', '.join(names[:10])})" * bool(names)
            raise InputError(
                f"{self.url} serves {len(names)} models{listed}. Choose one with --served-name, "
                "or with #NAME after the URL."
            )
        return names[0]


def _banning(field_name: str, avoid: list[str]) -> dict[str, Any]:
    """vLLM takes words. llama.cpp takes them too, where the protocol wants the ids of tokens."""
    avoid = [word for word in avoid if not word.isdecimal()]
    if field_name == "bad_words":
        return {field_name: avoid}
    return {field_name: {gap + word: -100 for word in avoid for gap in ("", " ")}}


def _shows_thought(reply: Completion) -> bool:
    return bool(reply.reasoning) or reply.content.lstrip().startswith("<think>")


def _cause(error: Exception) -> str:
    return " ".join(str(getattr(error, "body", None) or error).split())[:200]
