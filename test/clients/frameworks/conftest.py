import os
import sys
from pathlib import Path

# The libraries read these when they are imported.
os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "false"
os.environ["LOG_FILE"] = os.devnull  # VectorDBBench's default is in the current directory

sys.path.append(str(Path(__file__).parents[3] / "bench"))
