"""What a user's own environment imports."""

from practicum.environments.base import Environment, Session
from practicum.environments.functions import tool
from practicum.environments.messages import Draft, ToolResult, answer_in, opening, say, use
from practicum.environments.rows import Unusable
from practicum.errors import EnvironmentFault

__all__ = [
    "Draft",
    "Environment",
    "EnvironmentFault",
    "Session",
    "ToolResult",
    "Unusable",
    "answer_in",
    "opening",
    "say",
    "tool",
    "use",
]
