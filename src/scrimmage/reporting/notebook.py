"""The live view of a run in a notebook: one output, which is redrawn in place. It needs no widgets."""

import io
import sys
import time

from scrimmage.core.jobs import Metrics
from scrimmage.reporting.progress import Progress

REDRAW_SECONDS = 0.5
_PAGE = "<pre style=\"font-family: Menlo, Consolas, 'DejaVu Sans Mono', monospace; line-height: 1.1\">{code}</pre>"


def is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


class NotebookView:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._output = sys.modules["IPython.display"].display(self._drawn(), raw=True, display_id=True)

    def _drawn(self) -> dict[str, str]:
        from rich.console import Console

        from scrimmage.reporting.dashboard import Summary

        self._drawn_at = time.monotonic()
        console = Console(file=io.StringIO(), record=True, width=100, force_jupyter=False, color_system="standard")
        console.print(Summary(self._progress))
        text = console.export_text(clear=False)
        return {"text/plain": text, "text/html": console.export_html(inline_styles=True, code_format=_PAGE)}

    def update(self, row: Metrics) -> None:
        if time.monotonic() - self._drawn_at > REDRAW_SECONDS:
            self.close()

    def close(self) -> None:
        self._output.update(self._drawn(), raw=True)
