"""`Stretch` and `SumTo` on each backend. Each module is imported when first needed."""
