"""The guard's ops on each backend. Each module is imported when first needed."""
