"""The libraries that `troth-light` leaves out, and the one error for whatever needs them."""

from importlib.util import find_spec

from troth.errors import Finding, UsageError

MODEL_LIBRARIES = ("torch", "transformers", "huggingface_hub")


class MissingLibraryError(UsageError, ModuleNotFoundError):
    """Also an ImportError, so that code which tries an import and falls back still can."""


def install_advice(needed_by: str, library: str) -> str:
    return (
        f"{needed_by} needs {library}, which is not installed. Install the complete Troth: "
        "`pip uninstall troth-light`, and then `pip install .` in a clone."
    )


def require_libraries(needed_by: str, *libraries: str) -> None:
    """Imports nothing, so it is quick."""
    for library in libraries:
        if find_spec(library) is None:
            error = MissingLibraryError(Finding("missing_library", install_advice(needed_by, library)))
            error.name = library
            raise error
