"""The prover: `assumptions` holds the facts, and `tiers` decides a claim from them."""
