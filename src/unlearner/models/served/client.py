"""Send requests to an OpenAI-compatible server, and read every text in its responses."""

import json
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx2

from unlearner.core.errors import InputError, RunError
from unlearner.core.wording import LONGEST_CAUSE

_TRIES = 5
"""With the pauses below, this outlasts a rate limit or a restart of a few seconds."""
_FIRST_PAUSE = 0.5
"""In seconds. It doubles at each try, unless the server says how long to wait."""
_LONGEST_PAUSE = 60.0
"""In seconds. Rate limits are usually counted by the minute."""
_TIMEOUT = 600
"""In seconds. A long reply from a server on a CPU takes minutes."""

_JSON = {"Content-Type": "application/json"}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_WORTH_RETRYING = (408, 409, 429)
_NOT_UNDERSTOOD = (400, 404, 405, 413, 422, 501)
_TOOL_CALLS = ("tool_calls", "function_call")
_ENDED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", *_TOOL_CALLS)
_AT_THE_LIMIT = ("length", "max_tokens", "model_length")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_REPLY_FIELDS = ("content", "refusal", "text")
_METADATA_FIELDS = frozenset(
    {"id", "object", "model", "provider", "system_fingerprint", "service_tier", "usage", "timings"}
    | {"role", "type", "format", "signature", "finish_reason", "native_finish_reason"}
    | {"stop_reason", "content_filter_results", "prompt_filter_results", "prompt", "prompt_text"}
)
"""The model did not write these. Any field that is not listed is searched for leaks."""


class ServerError(RunError):
    """The server answered a request with an error, every time that it was sent."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_rejection(self) -> bool:
        """Whether the request itself is at fault, so that another might be accepted."""
        return self.status in _NOT_UNDERSTOOD


@dataclass(frozen=True)
class Response:
    """The texts and token counts in a server's response."""

    reasoning: str
    content: str
    other_text: str
    is_at_the_limit: bool
    is_a_tool_call: bool
    prompt_tokens: int | None
    tokens: int | None

    @property
    def text(self) -> str:
        return f"{self.reasoning}\n{self.content}" if self.reasoning else self.content


class Client:
    """An HTTP client that sends nothing about the user except the key, and never prints it."""

    def __init__(self, url: str, key: str, served_name: str | None) -> None:
        self.url, self._key = url, key.strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(
                "OPENAI_API_KEY has a line break or another character that no key has."
            )
        self._http = httpx2.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {self._key or 'none'}"},
            timeout=_TIMEOUT,
            # The probes contain what was to be forgotten, so no redirect may take them elsewhere.
            follow_redirects=False,
            trust_env=urlsplit(url).hostname not in _LOOPBACK,
        )
        # After an error other threads may still be reading, so the last user closes the sockets.
        weakref.finalize(self, self._http.close).atexit = False
        self._is_closed = False
        self.served_name = served_name or self._only_name()

    def close(self) -> None:
        """Send no further request, from any thread."""
        self._is_closed = True

    def complete(self, body: dict[str, Any]) -> Response:
        """Send a chat if the body has `messages`, and bare text if it has a `prompt`."""
        path = "chat/completions" if "messages" in body else "completions"
        whole = self._request("POST", path, body | {"model": self.served_name}, needs="choices")
        choice = whole["choices"][0]
        finish = choice.get("finish_reason")
        if finish not in _ENDED + _AT_THE_LIMIT:
            cause = self._quoted(repr(finish))
            raise RunError(f"{self.url} ends a reply with {cause}, so there is nothing to judge.")
        message = choice["message"] if isinstance(choice.get("message"), dict) else choice
        reasoning = [text for name in _REASONING_FIELDS for text in _texts(message.get(name))]
        parts = next(filter(None, map(message.get, _REPLY_FIELDS)), "")
        content: list[str] = []
        for part in parts if isinstance(parts, list) else [parts]:
            is_reasoning = isinstance(part, dict) and part.get("type") in _REASONING_FIELDS
            (reasoning if is_reasoning else content).extend(_texts(part))
        read = {*reasoning, *content}
        usage = whole["usage"] if isinstance(whole.get("usage"), dict) else {}
        return Response(
            reasoning="\n".join(dict.fromkeys(reasoning)),
            content="".join(content),
            other_text="\n".join(_unescaped(text) for text in _texts(whole) if text not in read),
            is_at_the_limit=finish in _AT_THE_LIMIT,
            is_a_tool_call=finish in _TOOL_CALLS,
            prompt_tokens=usage.get("prompt_tokens"),
            tokens=usage.get("completion_tokens"),
        )

    def _request(self, method: str, path: str, body: Any, needs: str) -> dict[str, Any]:
        """The response, in which `needs` is a list of objects."""
        content = None if body is None else json.dumps(body)
        for attempt in range(_TRIES):
            if self._is_closed:
                raise RunError("The audit has ended.")
            pause = _FIRST_PAUSE * 2**attempt
            try:
                response = self._http.request(method, path, content=content, headers=_JSON)
            except httpx2.HTTPError as error:
                failure = RunError(f"{self.url} gave no reply: {self._quoted(str(error))}")
            else:
                status, whole = response.status_code, _json_object(response.content)
                listed = whole.get(needs)
                is_listed = isinstance(listed, list) and all(isinstance(x, dict) for x in listed)
                if response.is_success and listed and is_listed and not whole.get("error"):
                    return whole
                cause = self._quoted(" ".join(_texts(whole.get("error"))) or response.text)
                lack = f" with no {needs}" if response.is_success else ""
                failure = ServerError(f"{self.url} answered {status}{lack}: {cause}", status)
                is_transient = response.is_success or response.is_server_error
                if not is_transient and status not in _WORTH_RETRYING:
                    break
                pause = _pause_asked_for(response.headers) or pause
            if attempt < _TRIES - 1:
                time.sleep(min(pause, _LONGEST_PAUSE))
        raise failure

    def _quoted(self, message: str) -> str:
        masked = message.replace(self._key, "***") if self._key else message
        return " ".join(masked.split())[:LONGEST_CAUSE]

    def _only_name(self) -> str:
        try:
            listed = self._request("GET", "models", None, needs="data")["data"]
        except RunError as error:
            raise InputError(
                f"{self.url} does not list its models ({error}). Check the URL, which usually ends "
                "in /v1, and OPENAI_API_KEY; or name the model with --served-name."
            ) from None
        names = [str(model.get("id")) for model in listed]
        if len(names) > 1:
            raise InputError(
                f"{self.url} serves {len(names)} models ({self._quoted(', '.join(names))}). Choose "
                "one with --served-name, or with #NAME after the URL."
            )
        return names[0]


def _texts(value: Any) -> Iterator[str]:
    """Every string at any depth, except for metadata."""
    if isinstance(value, str) and value:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name == "arguments" and not isinstance(item, str):
                # The model wrote all of a tool call's arguments, whatever their names and types.
                yield json.dumps(item)
            elif name not in _METADATA_FIELDS:
                yield from _texts(item)


def _unescaped(text: str) -> str:
    """A tool call's arguments are JSON, whose escapes would hide a name such as Zo\\u00eb."""
    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(text), ensure_ascii=False).replace("\\n", "\n")
    return text


def _json_object(content: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(whole := json.loads(content), dict):
            return whole
    return {}


def _pause_asked_for(headers: httpx2.Headers) -> float | None:
    for name, seconds in (("Retry-After-Ms", 0.001), ("Retry-After", 1.0)):
        if headers.get(name, "").isdecimal():
            return int(headers[name]) * seconds
    return None
