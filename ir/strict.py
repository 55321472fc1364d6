"""Strict mode, in which a bug of ours fails at once and is not worked around.

Set `ZYMASE_STRICT=1` to turn it on, as the tests do. The IR is then verified after every pass, and
an unexpected exception in an optional step, such as rolling a loop, is raised.
"""

import os

enabled = os.environ.get("ZYMASE_STRICT") == "1"
