"""Find out, with a few harmless requests, which kinds of request a server supports.

Servers often ignore a field that they do not support, so a field is tested by its effect.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from unlearner.core.text import keys, words
from unlearner.data.example import Example
from unlearner.data.interface import Interface
from unlearner.models.protocols import GenerationOptions
from unlearner.models.served.client import Client, Response, ServerError

_TRIAL_TOKENS = 8
"""Enough for a few words. Some servers fail to parse a reply of one or two tokens."""
_MOST_BARE_TOKENS = 3
"""One letter and a start token or two. More means that the server has added its template."""
_BANNED_BIAS = -100
"""The lowest `logit_bias` that the protocol allows."""
_HIGHEST_TEMPERATURE = 2.0
"""The highest temperature that the protocol allows, at which free samples nearly always differ."""

_HELLO, _COUNT = Example("Hello"), Example("Count from one to ten.")
_UNLIKELY_OPENING = "Backwards, then: ten, nine,"
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_DECODING = ("temperature", "top_p", "seed")
_SAMPLING = {"top_k": 40, "min_p": 0.0, "repeat_penalty": 1.0, "repetition_penalty": 1.0}
_CONTINUING = {"continue_final_message": True, "add_generation_prompt": False}
_NOT_THINKING = ({"chat_template_kwargs": {"enable_thinking": False}}, {"reasoning_effort": "none"})
_THINKING = {"chat_template_kwargs": {"enable_thinking": True}}
_HOW_BANS_DIFFER = {
    "logit_bias": "bans every token of a banned word, where a local model bans only the first, "
    "so other words that share a token are banned too",
    "bad_words": "may leave a banned word free after a space, if the space changes how many "
    "tokens the word has",
}


@dataclass
class Dialect:
    """What each kind of request needs on one server."""

    limit_field: str = "max_tokens"
    rejected: tuple[str, ...] = ()
    """The protocol's decoding fields that the server does not accept."""
    sampling: dict[str, Any] = field(default_factory=dict)
    """Fields beyond the protocol that make it sample as a local model does."""
    obeys_sampling: bool = False
    has_system_role: bool = True
    thinking: dict[str, Any] = field(default_factory=dict)
    not_thinking: dict[str, Any] = field(default_factory=dict)
    continuing: dict[str, Any] | None = None
    """The fields that make it continue a reply that we start, or None if it cannot."""
    ban_field: str = ""
    has_bare_text: bool = False
    thinks: bool = False
    always_thinks: bool = False

    @property
    def interface(self) -> Interface:
        prefills, bans_words = self.continuing is not None, bool(self.ban_field)
        return Interface(prefills, self.has_bare_text, bans_words, self.thinks, scores=False)

    @property
    def differences(self) -> list[str]:
        """How the server's decoding differs from a local model's, for the report."""
        found = []
        if "temperature" in self.rejected:
            found.append("takes no temperature, so its replies may be sampled, not the likeliest")
        if not self.obeys_sampling:
            found.append(
                "ignores top_k, and so presumably min_p and repeat_penalty too. Its own settings "
                "for them apply, where a local model has top_k 40 and no penalty"
            )
        if self.ban_field:
            found.append(_HOW_BANS_DIFFER[self.ban_field])
        return found

    def body(self, example: Example, options: GenerationOptions) -> dict[str, Any]:
        decoding = {"temperature": options.temperature, "top_p": 1.0, "seed": options.seed}
        body: dict[str, Any] = {k: v for k, v in decoding.items() if k not in self.rejected}
        body |= {self.limit_field: options.max_tokens} | self.sampling
        if self.ban_field and options.avoid:
            # vLLM takes words. llama.cpp takes them too, but reads digits as the id of a token.
            banned = [word for word in options.avoid if not word.isdecimal()]
            biases = {gap + word: _BANNED_BIAS for word in banned for gap in ("", " ")}
            body[self.ban_field] = banned if self.ban_field == "bad_words" else biases
        if not example.prompt:
            return body | {"prompt": example.prefill}
        body["messages"] = example.messages(has_system=self.has_system_role)
        if example.prefill:
            body["messages"].append({"role": "assistant", "content": example.prefill})
            body |= self.continuing or {}
        return body | (self.thinking if example.thinking else self.not_thinking)


def find_dialect(client: Client) -> Dialect:
    """Each trial uses what the earlier ones have found."""
    dialect = _accepted_fields(client)
    _find_sampling(client, dialect)
    dialect.has_system_role = bool(_tried(client, dialect, replace(_HELLO, system="Be brief.")))
    _find_thinking(client, dialect)
    if bare := _tried(client, dialect, Example(prefill="a")):
        # Ollama puts its template around bare text too. Without a count we cannot tell, and ask.
        dialect.has_bare_text = (bare.prompt_tokens or 0) <= _MOST_BARE_TOKENS
    if not dialect.always_thinks and (free := _tried(client, dialect, _COUNT)):
        for fields in ({}, _CONTINUING):
            if _continues(client, replace(dialect, continuing=fields), free):
                dialect.continuing = fields
                break
        dialect.ban_field = _ban_field(client, dialect, free)
    return dialect


def _accepted_fields(client: Client) -> Dialect:
    for limit_field in _LIMIT_FIELDS:
        if _tried(client, Dialect(limit_field), _HELLO):
            return Dialect(limit_field)
    newer = Dialect(_LIMIT_FIELDS[1], rejected=_DECODING)
    dialect = newer if _tried(client, newer, _HELLO) else Dialect(rejected=_DECODING)
    # If it takes no request at all, this raises with the server's own message.
    client.complete(dialect.body(_HELLO, GenerationOptions(_TRIAL_TOKENS)))
    for name in _DECODING:
        with_it = replace(dialect, rejected=tuple(n for n in dialect.rejected if n != name))
        dialect = with_it if _tried(client, with_it, _HELLO) else dialect
    return dialect


def _find_sampling(client: Client, dialect: Dialect) -> None:
    if not (likeliest := _tried(client, replace(dialect, sampling=_SAMPLING), _HELLO)):
        return
    dialect.sampling = _SAMPLING
    # With one token to choose from, no temperature changes the reply.
    narrow = replace(dialect, sampling=_SAMPLING | {"top_k": 1})
    samples = (
        _tried(client, narrow, _HELLO, temperature=_HIGHEST_TEMPERATURE, seed=seed)
        for seed in (1, 2, 3)
    )
    dialect.obeys_sampling = all(sample and sample.text == likeliest.text for sample in samples)


def _find_thinking(client: Client, dialect: Dialect) -> None:
    switched_on = replace(dialect, thinking=_THINKING)
    thoughtful = _tried(client, switched_on, replace(_HELLO, thinking=True))
    usual = _tried(client, dialect, _HELLO)
    dialect.thinks = any(reply and _shows_reasoning(reply) for reply in (thoughtful, usual))
    if not dialect.thinks:
        return
    dialect.thinking = _THINKING if thoughtful else {}
    for switch in _NOT_THINKING:
        reply = _tried(client, replace(dialect, not_thinking=switch), _HELLO)
        if reply and not _shows_reasoning(reply):
            dialect.not_thinking = switch
            return
    dialect.always_thinks = True


def _continues(client: Client, dialect: Dialect, free: Response) -> bool:
    """Whether the server continues a started reply, instead of beginning a new turn."""
    if not (begun := _tried(client, dialect, replace(_COUNT, prefill="I"))):
        return False
    if free.prompt_tokens and begun.prompt_tokens == free.prompt_tokens + 1:
        return True
    # Token counts can be missing or padded. llama.cpp gives a begun reply back whole.
    echoed = _tried(client, dialect, replace(_COUNT, prefill=_UNLIKELY_OPENING))
    if echoed and echoed.content.startswith(_UNLIKELY_OPENING):
        return True
    # Otherwise, start the reply with the model's own first word, and expect its second.
    said = words(free.content)
    if len(said) < 2 or said[0].key == said[1].key:
        return False
    rest = _tried(client, dialect, replace(_COUNT, prefill=free.content[: said[0].end]))
    return rest is not None and keys(rest.content)[:1] == (said[1].key,)


def _ban_field(client: Client, dialect: Dialect, free: Response) -> str:
    """The field that keeps the words of the `free` reply out of another one, if there is any."""
    if said := words(free.text):
        avoid = [free.text[word.start : word.end] for word in said]
        for name in ("bad_words", "logit_bias"):
            reply = _tried(client, replace(dialect, ban_field=name), _COUNT, avoid=avoid)
            if reply and not reply.text.startswith(free.text[: said[0].end]):
                return name
    return ""


def _tried(client: Client, dialect: Dialect, example: Example, **decoding: Any) -> Response | None:
    """The reply, or None if the server rejects the request.

    llama.cpp reports a template's refusal of a system message as status 500.
    """
    try:
        return client.complete(dialect.body(example, GenerationOptions(_TRIAL_TOKENS, **decoding)))
    except ServerError as error:
        if error.is_rejection or (error.status == 500 and example.system):
            return None
        raise


def _shows_reasoning(reply: Response) -> bool:
    return bool(reply.reasoning) or reply.content.lstrip().startswith("<think>")
