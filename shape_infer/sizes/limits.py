"""Every limit on sizes and proofs. All count work, not time, so verdicts repeat."""

# Building
MAX_DEPTH = 100  # nested operations; deeper is refused
MAX_PRODUCT_TERMS = 256  # a product with more terms stays unexpanded
MAX_DEGREE = 64  # and so does one with more factors in a term
MAX_EXTREMUM_ARGUMENTS = 12  # a nested min or max is not flattened past this
MAX_BOUND = 2**256  # a bound of greater magnitude is forgotten
MAX_TEXT = 2000  # characters printed for one subexpression

# Proving
MAX_COMPLEXITY = 5000  # a greater claim is unknown, and a greater fact is unused
MAX_FACTS = 48  # the nearest facts that one query looks at
SOLVER_RLIMIT = 200_000  # z3's units of work for one question
