"""The brief: a question in Markdown, under TOML front matter that fixes the data and the seed."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, ValidationError, model_validator

from calibrant.errors import InputError
from calibrant.simulate.bulk import bulk
from calibrant.study import Study
from calibrant.toolkit import studies as inputs
from calibrant.toolkit.rules import require_one_effect
from calibrant_loop.research.schema import Id, Record, text_of

_Seed = Annotated[int, Field(ge=0, lt=2**32)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Size = Annotated[int, Field(ge=2, le=10_000)]


class Simulation(Record):
    """The arguments of the engine's simulated bulk study."""

    sizes: tuple[_Size, _Size] = (6, 6)
    features: Annotated[int, Field(ge=10, le=100_000)] = 2000
    kind: Literal["counts", "continuous"] = "counts"
    changed: _Share = 0.1
    rising: _Share = 0.5
    effect: Annotated[FiniteFloat, Field(ge=0, le=5)] = 1.0
    seed: _Seed = 0


@inputs.with_design
class DataSet(Record):
    """A source, and the design under the names of `calibrant check`'s options."""

    data: str | None = None
    samples: str | None = None
    simulate: Simulation | None = None
    description: str = ""
    test: str

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.data) == bool(self.simulate) or (self.simulate and self.samples):
            raise ValueError("give either `data`, with `samples`, or `simulate`")
        return self


class Front(Record):
    format: Literal[1] = 1
    seed: _Seed = 0
    search: bool = True
    datasets: dict[Id, DataSet] = Field(default={})


def read(path: Path) -> tuple[Front, str]:
    found = re.fullmatch(r"(?s)\s*(?:\+\+\+ *\n(.*?)^\+\+\+ *$)?(.*)", text_of(path), re.MULTILINE)
    assert found
    try:
        front = Front.model_validate(tomllib.loads(f"\n{found[1] or ''}"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The front matter of {path} is not TOML: {error}. Correct it.") from error
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError(f"In the front matter of {path}, correct {faults}.") from error
    if not found[2].strip():
        raise InputError(f"{path} asks nothing. Write the question below the front matter.")
    return front, found[2].strip()


def _simulated(name: str, arguments: Mapping[str, Any]) -> tuple[Any, Any]:
    """Its samples carry its name, or two simulations would seem to share them."""
    data, samples, _ = bulk(**arguments)
    return data.add_prefix(f"{name}-"), samples.add_prefix(f"{name}-", axis=0)


def register(front: Front, path: Path) -> tuple[dict[str, Study], dict[str, Any]]:
    """The studies, and the `inputs` of the run's terms. Paths are relative to the brief."""
    studies, entries = {}, {}
    for name, each in front.datasets.items():
        simulated = each.simulate.model_dump() if each.simulate else None
        files = [file and path.parent / file for file in (each.data, each.samples)]
        data, samples = _simulated(name, simulated) if simulated else files
        try:
            require_one_effect(design := inputs.design_in(each))
            studies[name], entry = inputs.register(data, samples, design)
        except InputError as error:
            raise InputError(f"In {path}, the data set {name}: {error}") from error
        entries[name] = {**entry, "description": each.description, "simulated": simulated}
    return studies, entries


def studies_of(entries: Mapping[str, Any]) -> dict[str, Study]:
    """A run's studies, loaded or simulated again. Raises InputError unless they are the same."""
    studies = {}
    for name, entry in entries.items():
        if entry["simulated"]:
            data, samples = _simulated(name, entry["simulated"])
            studies[name], _ = inputs.register(data, samples, entry["options"])
            if studies[name].hashes != entry["hashes"]:
                raise InputError(f"{name} no longer simulates as it did. Use the run's release.")
        else:
            studies[name] = inputs.reload(entry)
    return studies
