"""Names the calls that would misbehave on a card. Imported only when `ACLNN_SANITIZE` is set."""

import atexit

from aclnn.runtime.sanitizer import verdict

# Handlers run newest first, and this one is older than the one that finishes the streams' work.
atexit.register(verdict.conclude_python)
