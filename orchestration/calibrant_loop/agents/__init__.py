"""Language models as agents: one way to ask them, and what they may see."""

from calibrant_loop.agents.client import Agents
from calibrant_loop.agents.model import Model
from calibrant_loop.reply import Reply

__all__ = ["Agents", "Model", "Reply"]
