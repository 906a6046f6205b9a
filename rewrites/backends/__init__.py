"""What each backend needs to run our ops. Each module is imported when first needed."""
