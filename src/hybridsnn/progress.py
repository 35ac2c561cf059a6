"""Progress as plain lines, which read the same in a terminal, a pipe and a notebook."""

from __future__ import annotations

import logging
import sys
import time

logger = logging.getLogger("hybridsnn")
_PATIENCE = 5.0


class Progress:
    """Logs each line at INFO level, and prints it to stderr as `verbose` asks.

    With "auto", lines are held back until the work has taken five seconds.
    """

    def __init__(self, verbose: int | str) -> None:
        self._verbose = verbose
        self._began = time.monotonic()
        self._held: list[str] = []

    def __call__(self, text: str) -> None:
        logger.info(text)
        elapsed = time.monotonic() - self._began
        if self._verbose:
            self._held.append(f"[{elapsed:5.1f} s] {text}\n")
            if self._verbose != "auto" or elapsed > _PATIENCE:
                lines, self._held = self._held, []
                print("".join(lines), end="", file=sys.stderr, flush=True)
