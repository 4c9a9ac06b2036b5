"""The one way to call an agent: a template in, a typed reply out, and both in the record."""

import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from calibrant_loop.agents.model import Answer, Model, without_keys
from calibrant_loop.agents.prompting import prompt
from calibrant_loop.experience.store import Store
from calibrant_loop.runs.driver import Halt, Pass
from calibrant_loop.runs.record import Run

TRIES = 3

R = TypeVar("R", bound=BaseModel)


def _complaint(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:10])


class Agents:
    """No call sees another's conversation."""

    def __init__(self, run: Run, model: Model) -> None:
        self.run, self.model = run, model

    @cached_property
    def experience(self) -> Store | None:
        return Store(Path(self.model.experience)) if self.model.experience else None

    @property
    def spent(self) -> tuple[int, float]:
        """Tokens and dollars, over the whole run."""
        calls = self.run.of("reply")
        return sum(each["tokens"] for each in calls), sum(each["cost"] or 0 for each in calls)

    def _answer(self, role: str, messages: list[dict[str, str]], schema: type) -> Answer:
        if self.model.replay:
            return self.model.recall(role, len(self.run.of("reply", role=role)))
        tokens, cost = self.spent
        room = self.model.max_tokens - tokens - len(json.dumps(messages)) // 3
        if room <= 0:
            raise Halt(f"The cap of {self.model.max_tokens:,} tokens is reached (--max-tokens).")
        if cost >= self.model.max_cost:
            raise Halt(f"The cap of ${self.model.max_cost:g} is reached (--max-cost).")
        return self.model.answer(messages, schema, room)

    def ask(
        self,
        now: Pass,
        role: str,
        schema: type[R],
        check: Callable[[R], object] = lambda _: None,
        /,
        **context: object,
    ) -> R:
        """Fill in `prompts/{role}.md`, and return a reply that fits `schema` and `check`.

        `check` raises ValueError with what is wrong. Raises Halt if no such reply can be had.
        """
        now.calls += 1
        place, task = f"{now.name}/{now.calls}", without_keys(prompt(role, **context))
        for earlier in reversed(self.run.of("reply", place=place, role=role, refused=None)):
            if self.model.replay or earlier["messages"][1]["content"] == task:
                return schema.model_validate_json(earlier["reply"])  # The pass was interrupted.
        store = self.experience
        advice = store.advise(self.run, place, role, now.phase, task) if store else []
        system = prompt("system", schema=json.dumps(schema.model_json_schema()), advice=advice)
        messages = [{"role": "system", "content": system}, {"role": "user", "content": task}]
        for _ in range(TRIES):
            answer, reply, refused = self._answer(role, messages, schema), None, None
            try:
                check(reply := schema.model_validate_json(answer.text))
            except ValueError as error:
                refused = _complaint(error)
            self.run.add(
                "reply",
                place=place,
                role=role,
                model=self.model.model or "replay",
                messages=messages,
                reply=answer.text,
                refused=refused,
                tokens=answer.tokens,
                cost=answer.cost,
            )
            if reply is not None and refused is None:
                return reply
            messages += [
                {"role": "assistant", "content": answer.text or "(nothing)"},
                {"role": "user", "content": prompt("refused", reason=refused)},
            ]
        raise Halt(f"The {role} gave no usable reply in {TRIES} tries. The last: {refused}")
