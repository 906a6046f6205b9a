"""Guards and rewrites for PyTensor that fire only on proof. Importing changes nothing."""

import rewrites.rules  # noqa: F401
from rewrites.broadcasting import numpy_broadcasting
from rewrites.engine.database import database
from rewrites.engine.limits import Limit
from rewrites.engine.replacements import RuleError
from rewrites.engine.rule import Stage, rule
from rewrites.explain import Explanation, explain
from rewrites.gradient import grad
from rewrites.pipeline import disable, enable, enabled
from rewrites.samplers.sample import sample
from rewrites.verify import VerificationError, verify

__all__ = [
    "Explanation",
    "Limit",
    "RuleError",
    "Stage",
    "VerificationError",
    "database",
    "disable",
    "enable",
    "enabled",
    "explain",
    "grad",
    "numpy_broadcasting",
    "rule",
    "sample",
    "verify",
]
