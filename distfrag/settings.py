"""Typed settings and presets."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

#: The longest side of a fragment: beyond it the kernel's sums would no longer be exact.
LARGEST_FRAGMENT = 32
#: The longest side of a working image.
LARGEST_SIDE = 1024
#: The area of the 2005 paper's faces, for which its retina is sized.
PAPER_PIXELS = 310 * 200
#: How far a fragment is sought.
NEAR, ANYWHERE, TURNED = SEARCHES = ("near", "anywhere", "turned")
#: The default width, and the lengths that suit it.
_WIDTH, _SIZES, _WINDOWS = 64, (4, 6, 10, 16), (8,)
#: The default number of candidates. A wider search, which costs more for each, draws half.
_CANDIDATES = 100_000


def _for_width(lengths: tuple[int, ...], width: int) -> tuple[int, ...]:
    """Scale default lengths to the working images. Two blocks is the least that is of use.

    >>> _for_width(_SIZES, 96), _for_width(_WINDOWS, 20)
    ((6, 10, 16, 24), (4,))
    """
    even = (2 * int(n * width / _WIDTH / 2 + 0.5) for n in lengths)
    return _ascending(tuple(min(max(n, min(_SIZES)), LARGEST_FRAGMENT) for n in even))


def _names(value: Any) -> Any:
    """Read `colour,size` as a list, and `none` as an empty one."""
    value = _lower(value)
    return value if value == "auto" else _items(() if value in (None, "none") else value)


def _items(value: Any) -> Any:
    """Read `1,2,3` or a single number as a list."""
    if isinstance(value, str):
        return value.strip("()[] ").replace(",", " ").split()
    return [value] if isinstance(value, int) else value


def _ascending(lengths: tuple[int, ...]) -> tuple[int, ...]:
    if not lengths:
        raise ValueError("expected at least one length")
    return tuple(sorted(set(lengths)))


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _pairs(value: Any) -> Any:
    """Read `ann:bob,ann:cy` as a list of pairs."""
    if isinstance(value, str) and ":" in value:
        return [pair.split(":") for pair in value.split(",")]
    return _lower(value)


def _distinct(pairs: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    return tuple({frozenset(pair): pair for pair in pairs}.values())


def _label(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def _two_classes(pair: tuple[str, str]) -> tuple[str, ...]:
    labels = tuple(map(_label, pair))
    if labels[0] == labels[1]:
        raise ValueError("a pair needs two different classes")
    return labels


def _regular(pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except re.error as error:
        raise ValueError(f"it is no regular expression ({error})") from None


def _is_folder(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError("there is no such folder")
    return path


def _sides(value: Any) -> Any:
    """Read `250x250` as a width and a height."""
    return _items(value.lower().replace("x", " ") if isinstance(value, str) else value)


def _one_to_three(numbers: tuple[int, ...]) -> tuple[int, ...]:
    if len(numbers) > 3:
        raise ValueError("expected one channel, or up to three for red, green and blue")
    return numbers


def _has_area(box: tuple[int, ...]) -> tuple[int, ...]:
    if len(box) != 4 or box[2] <= box[0] or box[3] <= box[1]:
        raise ValueError(
            "expected LEFT,TOP,RIGHT,BOTTOM in pixels, with RIGHT > LEFT and BOTTOM > TOP"
        )
    return box


AnyCase = BeforeValidator(_lower)
Preset = Annotated[Literal["default", "paper"], AnyCase]
Label = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_label)]
Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Side = Annotated[int, Field(ge=2, le=LARGEST_SIDE)]
Box = Annotated[tuple[Whole, ...], BeforeValidator(_items), AfterValidator(_has_area)]
Channel = Annotated[tuple[Count, ...], BeforeValidator(_items), AfterValidator(_one_to_three)]
EvenLengths = Annotated[
    tuple[Annotated[int, Field(ge=2, le=LARGEST_FRAGMENT, multiple_of=2)], ...],
    BeforeValidator(_items),
    AfterValidator(_ascending),
]
Evidence = Annotated[
    Literal["auto"] | tuple[Literal["colour", "brightness", "size"], ...],
    BeforeValidator(_names),
]
Texts = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Pairs = Annotated[
    Literal["auto", "all"]
    | Whole
    | Annotated[
        tuple[Annotated[tuple[str, str], AfterValidator(_two_classes)], ...],
        AfterValidator(_distinct),
    ],
    BeforeValidator(_pairs),
]
Size = Annotated[ByteSize, Field(gt=0)]
File = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
StageName = Literal[
    "ingest",
    "frame",
    "candidates",
    "score",
    "threshold",
    "select",
    "features",
    "validate",
    "fit",
    "differences",
    "evaluate",
    "report",
]


class Settings(BaseModel):
    """All that decides a run's result. `docs/settings.md` explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    preset: Preset = "default"

    exclude: Texts = ()
    skip_bad: bool = False
    min_per_class: Count = 1
    max_per_class: Count | None = None
    label_by: Annotated[str, AfterValidator(_regular)] | None = None
    group_by: Annotated[str, AfterValidator(_regular)] | None = None
    train_per_class: Annotated[Count | Literal["all"], AnyCase] | None = None
    split_seed: Whole = 0
    channel: Channel = ()
    crop: Annotated[Literal["auto"], AnyCase] | Box | None = None
    crop_size: Annotated[tuple[Count, Count], BeforeValidator(_sides)] | None = None
    frame: bool = True
    background: Label | None = None
    width: Side = _WIDTH
    height: Side | None = None
    enlarge: bool = True
    search: Annotated[Literal["auto", "near", "anywhere", "turned"], AnyCase] = "auto"
    evidence: Evidence = "auto"

    sizes: EvenLengths = _SIZES
    candidates: Annotated[Count | Literal["auto", "all"], AnyCase] = "auto"
    most_images: Count | None = 10_000
    seed: Whole = 0
    windows: EvenLengths = _WINDOWS

    distinctive: Whole = 50
    compact: Annotated[Whole | Literal["auto"], AnyCase] = "auto"
    most_fragments: Count | None = 20_000
    shortlist: Annotated[float, Field(ge=0, le=100)] = 0
    pool: Count = 100_000
    heat: Count = 1500
    literal_stop: bool = False

    pairs: Pairs = "auto"

    @model_validator(mode="before")
    @classmethod
    def _follow_width(cls, given: dict[str, Any]) -> dict[str, Any]:
        try:
            width = TypeAdapter(Side).validate_python(given.get("width", _WIDTH))
        except ValidationError:  # the field will say what is wrong
            return given
        # Fragments do not shrink, since those of fewer pixels match too much by chance.
        sizes = _for_width(_SIZES, max(width, _WIDTH))
        lengths = {"sizes": sizes, "windows": _for_width(_WINDOWS, width)}
        return {**lengths, "enlarge": "width" not in given and not given.get("height"), **given}

    def candidate_count(self, search: str) -> int | None:
        """Say how many candidates to draw for a search, or None for all."""
        if self.candidates == "auto":
            return _CANDIDATES // 2 if search in (ANYWHERE, TURNED) else _CANDIDATES
        return None if self.candidates == "all" else self.candidates


#: Where each preset differs from the defaults.
PRESETS: Mapping[str, Mapping[str, Any]] = {
    "paper": {
        "frame": False,
        "width": 30,
        "search": NEAR,
        "evidence": (),
        "sizes": (6, 10, 14, 20),
        "candidates": 50_000,
        "windows": (2, 4, 6),
        "compact": 50,
        "most_images": None,
        "most_fragments": None,
        "heat": 8000,
        "shortlist": 1,
    }
}


class DiffSettings(BaseModel):
    """How images are compared. `docs/differences.md` explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    preset: Preset = "default"
    pixels: Annotated[int, Field(ge=64, le=LARGEST_SIDE**2)] = PAPER_PIXELS
    channel: Channel = ()
    colour: bool = True
    align: bool = True
    shared_centres: bool = True
    patches: Annotated[int, Field(ge=16, le=4000)] = 1000
    seed: Whole = 0
    rings: Annotated[int, Field(ge=1, le=64)] = 23
    fields_per_ring: Annotated[int, Field(ge=8, le=128)] = 35
    radial_overlap: Annotated[float, Field(ge=1, le=2)] = 1.1
    angular_overlap: Annotated[float, Field(ge=1, le=2)] = 1.1
    innermost: Positive = 0.5
    sigma: Annotated[float, Field(ge=1e-3, le=1e9)] | None = None
    penalty: Annotated[float, Field(ge=1e-6, le=1e6)] = 10
    rank_by: Annotated[Literal["map", "weight"], AnyCase] = "map"
    top: Annotated[int, Field(ge=0, le=500)] = 52


DIFF_PRESETS: Mapping[str, Mapping[str, Any]] = {
    "paper": {"sigma": 400, "colour": False, "rank_by": "weight"}
}


class Cluster(BaseModel):
    """The workers that `submit` asks a batch system for. Other keys go to dask-jobqueue."""

    model_config = ConfigDict(frozen=True, extra="allow")

    kind: Annotated[Literal["slurm", "pbs", "sge", "lsf"], AnyCase] = "slurm"
    jobs: Count = 1
    cores: Count | None = None
    memory: str | None = None
    processes: Count = 1
    tls: bool = True
    log_directory: File = Field(Path("worker-logs"), validate_default=True)
    shared_temp_directory: Annotated[File, AfterValidator(_is_folder)] | None = None
    scheduler_options: dict[str, Any] = {}
    worker_extra_args: Texts = ()
    job_extra_directives: Texts | None = None
    job_script_prologue: Texts | None = None
    job_directives_skip: Texts | None = None


#: The schedulers that are not named by an address: on this machine; this program's own
#: `distributed.Client`; and one that is started from the `[cluster]` table.
THREADS, PROCESSES, ACTIVE_CLIENT, BATCH_SYSTEM = "threads", "processes", "client", "batch"


class Execution(BaseModel):
    """Where and how far a run goes. None of this changes its result."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    scheduler: str | None = None
    workers: Count | None = None
    cluster: Cluster | None = None
    wait: Positive | None = None
    performance_report: File | None = None
    tile: Annotated[tuple[Count, Count], BeforeValidator(_items)] | None = None
    max_disk: Size | None = None
    discard_scores: bool = False
    until: Annotated[StageName, AnyCase] = "report"
    overwrite: bool = False
