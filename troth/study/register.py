"""`troth register`: a frozen plan as a document to post on a registry. Nothing is sent anywhere."""

from pathlib import Path

from troth.errors import Finding, UsageError
from troth.ledger.open_source import open_source
from troth.reports.registration import registration
from troth.study._shared.frozen import FrozenStudy
from troth.study.outcome import Outcome, PathArgument


def register(study: PathArgument = ".", file: PathArgument | None = None) -> Outcome:
    """The pre-registration of a folder or zip, in Markdown, as `details["document"]` and in `file` if one is given."""
    frozen = FrozenStudy(open_source(Path(study)))
    frozen.require_intact()
    document = registration(frozen.history)
    if file is not None:
        if (target := Path(file)).exists() or not target.parent.is_dir():
            raise UsageError(
                Finding("output_path", "this exists already, or its folder does not. Give another.", str(target))
            )
        target.write_bytes(document.encode())
    return Outcome(
        f"Wrote {file}." if file else "The pre-registration.",
        head=frozen.history.head,
        next_step="The PI posts it where the agent cannot edit it, such as a registry.",
        details={"document": document, "file": file and str(file), "freeze": frozen.history.entries[0].digest},
    )
