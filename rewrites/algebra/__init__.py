"""The analyses behind the rules that use algebra and constant data. No rules here."""
