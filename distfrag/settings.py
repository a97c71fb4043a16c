"""Typed settings, presets and job files."""

import difflib
import tomllib
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from distfrag.errors import InputError

#: The longest side of a fragment: beyond it the kernel's sums would no longer be exact.
LARGEST_FRAGMENT = 32
#: The longest side of a working image.
LARGEST_SIDE = 1024
#: The area of the 2005 paper's faces, for which its retina is sized.
PAPER_PIXELS = 310 * 200

Model = TypeVar("Model", bound=BaseModel)


def _items(value: Any) -> Any:
    """Read `1,2,3` or a single number as a list."""
    if isinstance(value, str):
        return value.strip("()[] ").replace(",", " ").split()
    return [value] if isinstance(value, int) else value


def _ascending(lengths: tuple[int, ...]) -> tuple[int, ...]:
    if not lengths:
        raise ValueError("expected at least one length")
    return tuple(sorted(set(lengths)))


def _count(value: Any) -> Any:
    return "all" if str(value).strip().lower() == "all" else value


def _pairs(value: Any) -> Any:
    """Read `ann:bob,ann:cy` as a list of pairs."""
    return (
        [pair.split(":") for pair in value.split(",")]
        if isinstance(value, str) and ":" in value
        else value
    )


def _distinct(pairs: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    return tuple({frozenset(pair): pair for pair in pairs}.values())


def _two_classes(pair: tuple[str, str]) -> tuple[str, ...]:
    labels = tuple(unicodedata.normalize("NFC", label.strip()) for label in pair)
    if labels[0] == labels[1]:
        raise ValueError("a pair needs two different classes")
    return labels


def _has_area(box: tuple[int, ...]) -> tuple[int, ...]:
    if len(box) != 4 or box[2] <= box[0] or box[3] <= box[1]:
        raise ValueError(
            "expected LEFT,TOP,RIGHT,BOTTOM in pixels, with RIGHT > LEFT and BOTTOM > TOP"
        )
    return box


Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Side = Annotated[int, Field(ge=2, le=LARGEST_SIDE)]
Box = Annotated[tuple[Whole, ...], BeforeValidator(_items), AfterValidator(_has_area)]
EvenLengths = Annotated[
    tuple[Annotated[int, Field(ge=2, le=LARGEST_FRAGMENT, multiple_of=2)], ...],
    BeforeValidator(_items),
    AfterValidator(_ascending),
]
Patterns = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Pairs = Annotated[
    Literal["auto", "all"]
    | Whole
    | Annotated[
        tuple[Annotated[tuple[str, str], AfterValidator(_two_classes)], ...],
        AfterValidator(_distinct),
    ],
    BeforeValidator(_pairs),
]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
StageName = Literal[
    "ingest",
    "candidates",
    "score",
    "threshold",
    "select",
    "fit",
    "differences",
    "evaluate",
    "report",
]


class Settings(BaseModel):
    """All that decides a run's result. `docs/settings.md` explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    preset: Literal["default", "paper"] = "default"

    exclude: Patterns = ()
    skip_bad: bool = False
    min_per_class: Count = 1
    max_per_class: Count | None = None
    train_per_class: Count | None = None
    split_seed: Whole = 0
    crop: Literal["auto"] | Box | None = None
    width: Side = 64
    height: Side | None = None

    sizes: EvenLengths = (4, 6, 10, 16)
    candidates: Annotated[Count | Literal["all"], BeforeValidator(_count)] = 100_000
    seed: Whole = 0
    windows: EvenLengths = (8,)

    distinctive: Whole = 50
    compact: Whole = 150
    most_fragments: Count | None = 20_000
    shortlist: Annotated[float, Field(ge=0, le=100)] = 0
    pool: Count = 100_000
    heat: Count | None = 1500
    literal_stop: bool = False

    pairs: Pairs = "auto"

    @property
    def graded(self) -> bool:
        """Whether this is the default recogniser, with signed, graded scores, not the paper's."""
        return self.preset != "paper"


#: Where each preset differs from the defaults.
PRESETS: Mapping[str, Mapping[str, Any]] = {
    "paper": {
        "width": 30,
        "sizes": (6, 10, 14, 20),
        "candidates": 50_000,
        "windows": (2, 4, 6),
        "compact": 50,
        "most_fragments": None,
        "heat": None,
        "shortlist": 1,
    }
}


class DiffSettings(BaseModel):
    """How images are compared. `docs/differences.md` explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    preset: Literal["default", "paper"] = "default"
    pixels: Annotated[int, Field(ge=64, le=LARGEST_SIDE**2)] = PAPER_PIXELS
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
    rank_by: Literal["map", "weight"] = "map"
    top: Annotated[int, Field(ge=0, le=500)] = 52


class Execution(BaseModel):
    """Where and how far a run goes. None of this changes its result."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    scheduler: str = "threads"
    workers: Count | None = None
    wait: Positive = 60
    tile: Annotated[tuple[Count, Count], BeforeValidator(_items)] | None = None
    until: StageName = "report"
    overwrite: bool = False


@dataclass(frozen=True)
class Job:
    """A source of images, what to do with it, and where the run goes."""

    source: Path
    out: Path | None
    settings: Settings
    execution: Execution


def resolve(source: str | Path, options: Mapping[str, Any]) -> Job:
    """Combine the preset, a job file (if `source` is one) and `options`, the later winning."""
    source = Path(source).expanduser()
    given = _read_job_file(source) if source.suffix.lower() == ".toml" else {"source": source}
    given |= _by_name(options)
    _check_names(given, ["source", "out", *Settings.model_fields, *Execution.model_fields])
    if given.get("source") is None:
        raise InputError(
            f'{source} does not say where the images are. Add a line such as source = "images".'
        )
    given = {**PRESETS.get(str(given.get("preset")), {}), **given}
    settings = _validate(Settings, given)
    if not settings.distinctive + settings.compact * settings.graded:
        raise InputError("With distinctive = 0, no fragment would be left to recognise images by.")
    out = given.get("out")
    return Job(
        source=Path(given["source"]).expanduser().absolute(),
        out=None if out is None else Path(out).expanduser().absolute(),
        settings=settings,
        execution=_validate(Execution, given),
    )


def resolve_diff(options: Mapping[str, Any]) -> DiffSettings:
    """Combine a comparison's preset and options."""
    given = _by_name(options)
    _check_names(given, list(DiffSettings.model_fields))
    preset = (
        {"sigma": 400, "colour": False, "rank_by": "weight"}
        if given.get("preset") == "paper"
        else {}
    )
    return _validate(DiffSettings, preset | given)


def _check_names(given: Mapping[str, Any], known: list[str]) -> None:
    for name in given.keys() - known:
        close = difflib.get_close_matches(name, known, n=1)
        advice = (
            f"Did you mean {close[0]!r}?" if close else f"The settings are: {', '.join(known)}."
        )
        raise InputError(f"There is no setting {name!r}. {advice}")


def _by_name(options: Mapping[str, Any]) -> dict[str, Any]:
    """Accept names as the command line spells them, and `none` to unset a value."""
    return {
        name.strip().lower().replace("-", "_"): None
        if isinstance(value, str) and value == "none"
        else value
        for name, value in options.items()
    }


def _read_job_file(path: Path) -> dict[str, Any]:
    try:
        given = _by_name(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. "
            "Text needs quotes, and single ones if it has backslashes."
        ) from None
    for name in given.keys() & {"source", "out"}:
        given[name] = path.parent / Path(str(given[name]).replace("\\", "/")).expanduser()
    if str(given.get("scheduler")).endswith(".json"):
        given["scheduler"] = str(path.parent / given["scheduler"])
    return given


def read_text(path: Path) -> str:
    """Read a file that the user typed."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _validate(model: type[Model], given: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(
            {name: given[name] for name in given.keys() & model.model_fields.keys()}
        )
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        reasons = dict.fromkeys(
            item["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            for item in error.errors()
            if item["loc"][0] == name
        )
        raise InputError(
            f"The setting {name} cannot be {given[name]!r}: {', or '.join(reasons)}."
        ) from None
