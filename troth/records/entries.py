"""The entries of the ledger. docs/record.md describes them for users."""

from collections.abc import Iterable
from datetime import date
from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import Field

from troth.errors import Finding
from troth.records.canonical import digest
from troth.records.cells import Cell
from troth.records.evidence import Check
from troth.records.fields import Digest, Method, Record, Stored, StudyPath
from troth.records.formats import MAJOR, Versioned
from troth.records.table_format import TableFormat

Role = Literal["PI", "runner"]
PublicKeyText = Annotated[str, Field(pattern=r"^ssh-ed25519 [A-Za-z0-9+/]{68}$")]


class Reuse(Record):
    """What the PI's side remembered of a sealed data set's rows."""

    uses: int
    """How often some of them had been opened before."""
    rows: int


class FilePin(Record):
    file: StudyPath
    digest: Digest
    sealed: Stored | None
    """The file, encrypted to the PI."""
    generated: Stored | None = None
    """Generated rows that are not sealed."""


class DataPin(FilePin):
    rows: Annotated[int, Field(gt=0)]
    table_format: TableFormat
    """How the file was read, so that nothing is guessed again."""
    has_file: bool = True
    """False for generated rows, which are only in the ledger."""

    @property
    def is_in_ledger(self) -> bool:
        return bool(self.sealed or self.generated)


class ModelPin(Record):
    id: str
    digest: Digest
    """Of all that decides the model's answers."""
    commit: str | None = None
    files: dict[str, Digest] = Field(default_factory=dict)
    """BLAKE3 of each file of weights, configuration and tokenizer."""
    dtype: str | None = None
    batch_size: int | None = None
    parameters: int | None = None
    hidden_size: int | None = None
    today: date | None = Field(None, exclude_if=lambda today: today is None)
    """What the chat template is told, if it asks for the date."""


class PackagePin(Record):
    version: str
    digest: Digest
    """Over its files."""
    is_local: bool = Field(False, exclude_if=lambda is_local: not is_local)
    """Whether it was installed by hand or from a folder, and not from an index."""


class Packages(Record):
    """The installed packages that a study's code imports, by name."""

    subject: dict[str, PackagePin]
    frozen: dict[str, PackagePin]
    scorers: dict[str, PackagePin]

    def digest(self, *importers: str) -> str:
        """Of the files that some of the three import, or that all do."""
        pins = {name: getattr(self, name) for name in importers or Packages.model_fields}
        return digest({importer: {name: pin.digest for name, pin in each.items()} for importer, each in pins.items()})


class FrozenCode(Record):
    """What the conditions with `code: frozen` run."""

    snapshot: Stored
    packages: dict[str, PackagePin]
    """The local ones that it imports, which the agent may be working on."""


class FolderPin(Record):
    listing: Stored
    """The BLAKE3 digest of each file, by its path in the folder."""
    files: int
    bytes: int


class SealedFolderPin(Record):
    data: str
    """The sealed data set that it is opened and published with."""
    digest: Digest
    """Of its files as a tar archive."""
    archive: Stored
    """That archive, encrypted to the PI and to `key`."""
    key: FilePin
    """A key of its own, which is passed on in place of the archive. Its `file` is the folder's path."""
    files: int
    bytes: int


class Pins(Record):
    """Everything that a freeze or an amendment fixes."""

    contract: Stored
    identity: Digest
    text_keys: tuple[str, ...] = ()
    """The contract's keys at which a number is read as text. Its spelling there is part of the identity."""
    plan: Stored
    plan_reader: Method
    data: dict[str, DataPin]
    files: dict[StudyPath, Stored]
    """The PI's scorers and generators with their modules, and the timestamp authority's certificate."""
    model: ModelPin | None
    studies: dict[str, Digest]
    """For each dependency, the digest of that study's freeze."""
    folders: dict[str, FolderPin] = Field(default_factory=dict)
    plugins: dict[str, PackagePin] = Field(default_factory=dict)
    """By distribution."""
    frozen_code: FrozenCode | None = None
    reuse: dict[str, Reuse] = Field(default_factory=dict)
    sealed_folders: dict[str, SealedFolderPin] = Field(default_factory=dict)
    caveats: tuple[Finding, ...] = ()
    """What the PI's side saw, and the record cannot show."""

    def with_keys(self, names: Iterable[str]) -> list[FilePin]:
        """Sealed data sets, each followed by the keys of its folders."""
        folders = self.sealed_folders.values()
        return [pin for name in names for pin in (self.data[name], *(f.key for f in folders if f.data == name))]


class Snapshot(Record):
    """The subject's code."""

    files: dict[StudyPath, Stored]


class Platform(Record):
    """What can change a result in its last digits."""

    system: str
    processor: str
    device: str
    versions: dict[str, str]


class Confinement(Record):
    """What a worker failed to do when it tried."""

    files: Literal["confined", "open"]
    network: Literal["blocked", "open"]
    processes: Literal["confined", "open"]

    @property
    def is_full(self) -> bool:
        return "open" not in (self.files, self.network, self.processes)

    @property
    def can_leak(self) -> bool:
        """A signal to another process, which no Linux before 6.12 stops, gives a worker nothing to read."""
        return "open" in (self.files, self.network)


class Machine(Record):
    """Where cells run."""

    platform: Platform
    confinement: Confinement
    speedups: tuple[str, ...] = ()


class Program(NamedTuple):
    """The agent's code, with the packages that it ran on. A change to either is other code."""

    code: str
    packages: str | None
    """None if the code has not been started, or its plan pins none."""

    def covers(self, other: Program) -> bool:
        return self.code == other.code and self.packages in (None, other.packages)


class SignoffScope(Record):
    """What a sign-off binds."""

    phase: str
    code: Stored
    cells: tuple[Stored, ...]
    """The evidence of every earlier cell, which names the states."""
    calibrated: dict[str, float | str]
    data: dict[str, Digest]
    """The sealed data that it opens."""
    packages: Digest | None = None

    @property
    def program(self) -> Program:
        return Program(self.code, self.packages)

    def covers(self, other: SignoffScope) -> bool:
        """Whether `other` asks for nothing more. It may have fewer cells, after a registered fallback."""
        same = self.program.covers(other.program) and (self.calibrated, self.data) == (other.calibrated, other.data)
        return same and set(other.cells) <= set(self.cells)


class Change(Record):
    key: str
    old: str
    new: str


class _ByPI(Record):
    role: ClassVar[Role] = "PI"


class _ByRunner(Record):
    role: ClassVar[Role] = "runner"


Grants = dict[Digest, Stored]
"""Sealed data, by its digest, encrypted to the runner."""


class Freeze(_ByPI):
    type: Literal["freeze"] = "freeze"
    pi: PublicKeyText
    runner: PublicKeyText
    pins: Pins
    grants: Grants

    nonce: str
    """Keeps two freezes of one contract apart."""


class Amendment(_ByPI):
    type: Literal["amendment"] = "amendment"
    pins: Pins
    grants: Grants
    reason: str
    changes: tuple[Change, ...]
    results_seen: bool


class Signoff(_ByPI):
    type: Literal["signoff"] = "signoff"
    terms: SignoffScope
    grants: Grants
    asked: bool
    """Whether the terms were shown and confirmed. False for `--yes`."""
    publish: bool = False
    """Whether the data that it opens is published at the end."""
    reuse: dict[str, Reuse] = Field(default_factory=dict)
    signed_elsewhere: bool = False
    """Whether the PI's side remembers a sign-off of this data for other code or states, which this log lacks."""
    caveats: tuple[Finding, ...] = ()
    """As in the pins."""
    overruled: tuple[Finding, ...] = ()
    """What the scans found, and the PI held to be harmless."""
    reason: str = ""


class Refusal(_ByPI):
    type: Literal["refusal"] = "refusal"
    terms: SignoffScope
    reason: str


class Unsealing(_ByPI):
    type: Literal["unsealing"] = "unsealing"
    data: dict[str, Digest]
    published: dict[Digest, Stored] = Field(default_factory=dict)
    """After the end, as in a finish."""


class Start(_ByRunner):
    type: Literal["start"] = "start"
    code: Stored
    platform: Platform
    confinement: Confinement
    cluster: bool = False
    """Whether a cluster ran the cells. The platform and confinement are then those of its first worker."""
    speedups: tuple[str, ...] = ()
    """The model's fast paths that passed their self-tests."""
    packages: Packages | None = None
    unrecorded: tuple[Stored, ...] = ()
    """Sealed evidence that lay in the ledger with no entry."""

    @property
    def program(self) -> Program:
        return Program(self.code, self.packages.digest() if self.packages else None)


class ProbeTest(_ByRunner):
    """A sealed phase was tried on open inputs, to see what else its answers depend on."""

    type: Literal["probe_test"] = "probe_test"
    phase: str
    tested: tuple[str, ...]
    """The conditions that could be."""
    findings: tuple[Finding, ...]


class Repair(_ByRunner):
    """A half-written last line was taken off the log."""

    type: Literal["repair"] = "repair"
    fragment: Stored


class Opening(_ByRunner):
    """The referee is about to use sealed data."""

    type: Literal["opening"] = "opening"
    data: str
    digest: Digest
    code: Stored
    check: Check
    """The search of the code for this data's answers."""
    labels: dict[str, Stored]
    """For each field that metrics slice or cluster by, the items' values, so that an audit can do without the data."""


class CellDone(_ByRunner):
    type: Literal["cell"] = "cell"
    cell: Cell
    cache_key: Digest
    code: Stored
    evidence: Stored
    seconds: Annotated[float, Field(ge=0)]
    violated: bool
    machine: Machine | None = None


class Imported(_ByRunner):
    """One reading of a source of results."""

    type: Literal["import"] = "import"
    phase: str
    terms: Digest
    """Of what the contract asked to be read."""
    code: Stored
    runs: Stored


class Crash(_ByRunner):
    type: Literal["crash"] = "crash"
    cell: Cell | None
    message: str
    sealed: Stored | None = None
    """On sealed data, the traceback and what was printed, encrypted to the PI."""


class FallingBack(_ByRunner):
    type: Literal["fallback"] = "fallback"
    reason: str


class Deviation(_ByRunner):
    type: Literal["deviation"] = "deviation"
    reason: str


class DependencyResult(_ByRunner):
    """A copy of another study's signed result. Where that study failed its audit, there is none."""

    type: Literal["dependency"] = "dependency"
    name: str
    freeze: Digest
    log: Stored | None
    record: Stored | None


class Finish(_ByRunner):
    type: Literal["finish"] = "finish"
    code: Stored
    record: Stored
    """report/verdict.json."""
    published: dict[Digest, Stored]
    """Sealed data that was used, in the clear."""
    report: Method
    """The version of the wording, in the pages and in the verdict record."""


class Join(Record):
    """Two copies of the log had each gone on. The joiner's own entries from one of them follow, signed again."""

    type: Literal["join"] = "join"
    role: Role
    log: Stored
    """That copy, whole."""


Body = (
    Freeze
    | Amendment
    | Signoff
    | Refusal
    | Unsealing
    | Start
    | ProbeTest
    | Repair
    | Opening
    | CellDone
    | Imported
    | Crash
    | FallingBack
    | Deviation
    | DependencyResult
    | Finish
    | Join
)


class Entry(Versioned):
    troth: int = MAJOR
    """Troth 0.1 reads the major version here, on any line but the first, and then asks for an upgrade."""
    number: int
    """Its line in the log."""
    previous: Digest | None
    time: Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z$")]
    """By the signer's clock."""
    command: str
    files: tuple[Stored, ...]
    """The evidence files that it adds."""
    sealed: dict[Stored, Stored] = Field(default_factory=dict)
    """The encrypted copy of each file that it holds back. A later entry may add the file itself."""
    body: Annotated[Body, Field(discriminator="type")]
    timestamp: str | None = None
    """An RFC 3161 response in base64, over this entry with no timestamp."""


class Signed(Record):
    """An entry whose signature and place in the chain have been verified."""

    digest: Digest
    entry: Entry
    payload: bytes = b""
    """As it was signed. It is kept only if a timestamp covers it."""
