"""The base of what an agent may answer."""

from pydantic import BaseModel, ConfigDict


class Reply(BaseModel):
    """The base of every reply's schema. A key that was not asked for is refused."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)
