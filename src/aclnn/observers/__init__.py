"""The sanitizer and the trace. They read what the layers below announce, and change none of it."""

import os

from aclnn.plans.planning import observers

if os.environ.get("ACLNN_TRACE"):
    from aclnn.observers.trace import Recorder

    observers.append(Recorder(os.environ["ACLNN_TRACE"]))
