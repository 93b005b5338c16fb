"""Arguments and results as JSON: each arrives equal and of the same type, or is refused."""

from relay.codec.codec import Codec
from relay.codec.shape import CallShape
from relay.codec.tree import ArgumentType

__all__ = ["ArgumentType", "CallShape", "Codec"]
