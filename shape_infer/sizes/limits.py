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
MAX_PROOF_DEPTH = 40  # and so is a deeper one
MAX_DEFINITION = 64  # the complexity of what an equality may substitute
MAX_FACTS = 48  # the nearest facts that one query looks at
MAX_SPLITS = 256  # case splits in one refutation
MAX_SIGN_SPLITS = 3  # nested splits on the sign of a factor
MAX_BOUNDS_SPLITS = 16  # case splits in finding the bounds of a size
MAX_WORK = 60_000  # terms that one refutation handles
MAX_ROWS = 300  # inequalities that eliminating one variable may make
MAX_QUESTIONS = 200  # proofs that simplifying one size attempts
QUICK_TRIES = 6  # failed values in the search for an example, before the refutation
THOROUGH_TRIES = 400  # and after it
SOLVER_COMPLEXITY = 600  # z3 gets no greater problem
SOLVER_PRODUCTS = 8  # nor claims whose degrees exceed 1 by more than this in all
SOLVER_RLIMIT = 200_000  # z3's units of work for one question
