"""JSON as poold takes it."""

import json
from typing import Any, Callable

# NaN is not JSON, so it is an error here rather than a broken line there. Text is left as it is, so that a
# lone surrogate is an error too, when the line is encoded.
encode: Callable[[Any], str] = json.JSONEncoder(separators=(",", ":"), allow_nan=False, ensure_ascii=False).encode
