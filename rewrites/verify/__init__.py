"""Comparing a graph before and after a rewrite, on generated shapes and values."""

from rewrites.verify.run import Report, VerificationError, verify

__all__ = ["Report", "VerificationError", "verify"]
