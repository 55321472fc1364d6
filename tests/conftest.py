"""Every test, and every process that one starts, runs in strict mode."""

import os

os.environ["ZYMASE_STRICT"] = "1"
