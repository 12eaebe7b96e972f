"""Other libraries' CPU implementations, built or installed on first use under `.tools/`."""

from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
