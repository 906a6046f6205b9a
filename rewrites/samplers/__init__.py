"""All that knows PyMC's samplers or nutpie."""
