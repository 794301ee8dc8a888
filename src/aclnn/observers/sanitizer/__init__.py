"""Names the calls that would misbehave on a card. Imported only when `ACLNN_SANITIZE` is set."""

import atexit

from aclnn.observers.sanitizer import indices, verdict
from aclnn.plans.faults import index_observers

index_observers.append(indices.report_bad_index)

# Handlers run newest first, and this one is older than the one that finishes the streams' work.
atexit.register(verdict.conclude_python)
