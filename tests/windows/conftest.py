"""These tests need Windows' Python. On Linux, `.ci/wine` runs them."""

import sys

collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]
