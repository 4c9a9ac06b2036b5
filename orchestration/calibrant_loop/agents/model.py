"""Where replies come from: a provider, through litellm, or a recording."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import tenacity

from calibrant.errors import InputError
from calibrant_loop.runs.driver import Halt
from calibrant_loop.runs.record import RECORD

TRIES = 6
LONGEST_WAIT = 60
ROOMY = 16_000
"""With fewer tokens than this left, a reply is told where to stop."""

_SECRET = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)(_ID)?$")
_OFFLINE = {  # Or importing litellm downloads price lists, and reads any .env file.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
}


def _litellm() -> Any:
    os.environ.update({**_OFFLINE, **os.environ})
    import litellm

    litellm.suppress_debug_info = True
    return litellm


def without_keys(text: str) -> str:
    """Providers quote keys in their errors. A plain word is a local server's dummy, and stays."""
    for name, value in os.environ.items():
        if _SECRET.search(name) and len(value) >= (20 if value.isalpha() else 8):
            text = text.replace(value, f"[{name}]")
    return re.sub(r"(?<=://)[^/\s:@]+:[^/\s@]+@", "", text)


def lines_of(path: Path) -> list[dict[str, Any]]:
    """A recording: a run's folder, its record, or a file of such lines."""
    path = path / RECORD if path.is_dir() else path
    try:
        return [dict(json.loads(line)) for line in path.read_bytes().splitlines() if line.strip()]
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path} as one JSON object a line: {error}") from error


class Answer(NamedTuple):
    text: str
    tokens: int = 0
    cost: float | None = 0.0
    """In US dollars. None if litellm has no price for the model."""


def _passing(error: BaseException) -> bool:
    status = getattr(error, "status_code", 0)
    return status in (408, 409, 429) or status >= 500


def _pause(state: tenacity.RetryCallState) -> float:
    """As long as the provider asks, and else twice as long each time."""
    headers = getattr(state.outcome and state.outcome.exception(), "litellm_response_headers", None)
    with suppress(KeyError, ValueError):
        return min(max(0, float((headers or {})["retry-after"])), LONGEST_WAIT)
    return tenacity.wait_exponential_jitter(max=LONGEST_WAIT)(state)


@dataclass(frozen=True)
class Model:
    """The agents' options, named as on the command line."""

    model: str | None = None
    api_base: str | None = None
    replay: str | PathLike[str] | None = None
    max_tokens: int = 2_000_000
    max_cost: float = 10.0
    model_timeout: float = 300.0
    experience: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        if self.model and self.replay:
            raise InputError("Give --model or --replay, not both.")
        if self.api_base and not self.model:
            raise InputError("--api-base needs a --model, such as openai/NAME for a local server.")
        if not all(cap > 0 for cap in (self.max_tokens, self.max_cost, self.model_timeout)):
            raise InputError("--max-tokens, --max-cost and --model-timeout must be above 0.")
        if self.model:
            try:
                _litellm().get_llm_provider(self.model, api_base=self.api_base)
            except _litellm().BadRequestError as error:
                raise InputError(
                    f"litellm knows no provider of '{self.model}'. Write PROVIDER/NAME, such as "
                    "openai/NAME for a local server."
                ) from error
        if self.replay and not any("reply" in line for line in self.recorded):
            raise InputError(f"{self.replay} holds no reply of a model.")

    @property
    def given(self) -> bool:
        return bool(self.model or self.replay)

    def require(self, what: str) -> None:
        if not self.given:
            raise InputError(f"{what} needs a language model: give --model, or --replay.")

    @cached_property
    def recorded(self) -> list[dict[str, Any]]:
        return lines_of(Path(self.replay)) if self.replay else []

    def recall(self, role: str, index: int) -> Answer:
        replies = [line["reply"] for line in self.recorded if line.get("role") == role]
        if index >= len(replies):
            name = Path(self.replay or "").name
            raise Halt(f"{name} has no reply number {index + 1} for the {role}.")
        reply = replies[index]
        return Answer(reply if isinstance(reply, str) else json.dumps(reply))

    def answer(self, messages: list[dict[str, str]], schema: type, room: int) -> Answer:
        """One reply of at most `room` tokens. Raises Halt if the provider gives none."""
        litellm = _litellm()
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_passing),
            stop=tenacity.stop_after_attempt(TRIES),
            wait=_pause,
            reraise=True,
        )
        try:
            response = retrying(
                litellm.completion,
                self.model,
                messages,
                api_base=self.api_base,
                timeout=self.model_timeout,
                response_format=schema,
                max_tokens=room if room < ROOMY else None,
                max_retries=0,
                drop_params=True,
            )
        except tuple(litellm.LITELLM_EXCEPTION_TYPES) as error:
            raise Halt(without_keys(f"{self.model} gave no reply: {error}")) from None
        text = without_keys(response.choices[0].message.content or "") if response.choices else ""
        unreported = (len(json.dumps(messages)) + len(text)) // 3
        cost = response._hidden_params.get("response_cost")
        return Answer(text, response.usage.total_tokens or unreported, cost)
