"""A Sphinx extension. Jupyter Book always loads Thebe, which the book does not use and whose script fails."""

from typing import Any


def _leave_out(app: Any, page: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename} {script.attributes.get('body', '')}"
    ]


def setup(app: Any) -> dict[str, bool]:
    app.connect("html-page-context", _leave_out)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
