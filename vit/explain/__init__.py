"""Looking inside a model: its steps, its costs, and maps of where it looks."""

from vit.explain.look import Look
from vit.explain.pictures import METHODS, explain

__all__ = ["METHODS", "Look", "explain"]
