"""Prints what the lattice estimator makes of the parameters. `scripts/estimate` runs it."""

import math
import sys

from estimator import LWE, ND

# As in src/params.rs and src/client. Each ring sample counts as plain LWE, without limit.
DEGREE = 2048
MODULUS = 134176769 * 134111233
DEVIATION = 6.4
# At this degree they cost far more than lattice reduction, and take hours to estimate.
SKIPPED = ("arora-gb", "bkw")
REQUIRED_BITS = 128


def bits() -> float:
    """Prints the cost of each attack, and returns that of the cheapest."""
    secret, noise = ND.Uniform(-1, 1, DEGREE), ND.DiscreteGaussian(DEVIATION)
    problem = LWE.Parameters(n=DEGREE, q=MODULUS, Xs=secret, Xe=noise)
    attacks = LWE.estimate(problem, deny_list=SKIPPED, catch_exceptions=False, quiet=True)
    costs = {name: math.log2(cost["rop"]) for name, cost in attacks.items()}
    for name, cost in costs.items():
        print(f"{name:16} {cost:6.1f} bits", flush=True)
    return min(costs.values())


if __name__ == "__main__" and bits() < REQUIRED_BITS:
    sys.exit(f"the parameters give fewer than {REQUIRED_BITS} bits")
