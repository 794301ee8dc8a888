"""Which composites the CPU takes. Whoever only asks for a program comes here too, so this loads no LLVM."""

from aclnn.ir.composites.node import Offers

OFFERS: Offers = {}
