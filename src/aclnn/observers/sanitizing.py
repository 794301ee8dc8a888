"""Whether `ACLNN_SANITIZE` is on. Every hook tests this first, so the sanitizer is not even imported without it."""

import os

_SETTING = os.environ.get("ACLNN_SANITIZE", "").strip().lower()

SANITIZING = _SETTING not in ("", "0", "off", "false", "no")
STRICT = _SETTING == "strict"
