"""A job, from its preset, its job file and the options given."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from distfrag.errors import InputError, check_names
from distfrag.settings import DIFF_PRESETS, PRESETS, DiffSettings, Execution, Settings

#: Where a run is: an absolute path, or an `s3://` URL.
type Place = Path | str

_URL = re.compile(r"([a-z][a-z0-9]+)://", re.I)
_PLACES = ("source", "out", "reuse")


@dataclass(frozen=True)
class Job:
    """A source of images, what to do with it, and where the run goes."""

    source: Path
    out: Place | None
    reuse: Place | None  # another run, whose matrix this one reads
    settings: Settings
    execution: Execution


def resolve(source: str | Path, options: Mapping[str, Any]) -> Job:
    """Combine the preset, a job file (if `source` is one) and `options`, the later winning.

    Parameters
    ----------
    source
        A folder of classes, a CSV or COCO manifest, or a TOML job file.
    options
        Settings by name, as values or as the text that was typed.

    Returns
    -------
    Job
        With checked settings and absolute paths.

    Examples
    --------
    >>> resolve("photos", {"preset": "paper", "split-seed": "3"}).settings.width
    30
    """
    is_job_file = Path(source).suffix.lower() == ".toml"
    given: dict[str, Any] = _read_job_file(_local(source)) if is_job_file else {"source": source}
    given |= _by_name(options)
    cluster = {
        name.removeprefix("cluster."): given.pop(name)
        for name in list(given)
        if name.startswith("cluster.")
    }
    if cluster:
        given["cluster"] = cluster
    check_names(given, [*_PLACES, *Settings.model_fields, *Execution.model_fields])
    if given.get("source") is None:
        raise InputError(
            f'{source} does not say where the images are. Add a line such as source = "images".'
        )
    settings = _validate(Settings, given, PRESETS)
    if not (settings.distinctive or (settings.preset != "paper" and settings.compact)):
        raise InputError("With distinctive = 0, no fragment would be left to recognise images by.")
    _check_crop_size(settings)
    out, reuse = (None if given.get(n) is None else place(given[n]) for n in ("out", "reuse"))
    return Job(_local(given["source"]), out, reuse, settings, _validate(Execution, given, {}))


def resolve_diff(options: Mapping[str, Any]) -> DiffSettings:
    """Combine a comparison's preset and options."""
    given = _by_name(options)
    check_names(given, DiffSettings.model_fields)
    return _validate(DiffSettings, given, DIFF_PRESETS)


def place(given: str | Path) -> Place:
    """Read the name of a run's folder or of a model.

    >>> place("S3://bucket/runs//faces/")
    's3://bucket/runs/faces'
    """
    text = str(given)
    url = _URL.match(text)
    if not url and text.lower().startswith("s3:/"):
        raise InputError("Give an S3 location as text that starts with s3://, and not as a Path.")
    if not url:
        return Path(given).expanduser().absolute()
    if url[1].lower() != "s3":
        raise InputError(f"A run is in a folder or under s3://, and cannot be under {url[0]}.")
    # The URL is stored and shown, so neither it nor this message may hold a key.
    path = "/".join(filter(None, text[url.end() :].split("/")))
    if not re.fullmatch(r"[\w.-]+(/[^?#@\0-\x1f]*)?", path) or {".", ".."} & {*path.split("/")}:
        raise InputError(
            "An S3 location has the form s3://BUCKET/FOLDER, without .., @, ? or #. Keys go in the "
            "environment, as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return f"s3://{path}"


def inside(folder: Place, name: str) -> Place:
    """Name something in a folder."""
    return folder / name if isinstance(folder, Path) else f"{folder}/{name}"


def _check_crop_size(settings: Settings) -> None:
    crop, size = settings.crop, settings.crop_size
    if size is None:
        return
    if not isinstance(crop, tuple):
        raise InputError("crop_size is the size of image that a crop is for. Give a crop too.")
    if crop[2] > size[0] or crop[3] > size[1]:
        raise InputError(f"The crop reaches outside a crop_size of {size[0]} x {size[1]}.")


def _local(source: str | Path) -> Path:
    if url := _URL.match(str(source)):
        raise InputError(f"The images must be on this machine, not under {url[0]}. Copy them here.")
    return Path(source).expanduser().absolute()


def _by_name(options: Mapping[str, Any], table: str = "") -> dict[str, Any]:
    """Accept names as the command line spells them, and `none` to unset a value."""
    named: dict[str, Any] = {}
    for typed, value in options.items():
        name = table + typed.strip().lower().replace("-", "_")
        if name == "cluster" and isinstance(value, Mapping):
            named |= _by_name(value, "cluster.")
        else:
            unset = isinstance(value, str) and value.lower() == "none"
            named[name] = None if unset and name != "background" else value  # a class may be "none"
    return named


def _read_job_file(path: Path) -> dict[str, Any]:
    try:
        given = _by_name(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. "
            "Text needs quotes, and single ones if it has backslashes."
        ) from None
    files = {
        *_PLACES,
        "performance_report",
        "cluster.log_directory",
        "cluster.shared_temp_directory",
    }
    if str(given.get("scheduler")).endswith(".json"):
        files.add("scheduler")
    for name in files & given.keys():
        text = str(given[name])
        if given[name] is not None and not _URL.match(text):
            if re.search(r"[\b\t\n\f\r]", text):
                raise InputError(
                    f"In {path}, put single quotes around {name}, for its backslashes."
                )
            given[name] = str(path.parent / Path(text.replace("\\", "/")).expanduser())
    return given


def read_text(path: Path) -> str:
    """Read a file that the user typed, in any of Unicode's encodings."""
    try:
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not Unicode text, so its accented letters could be misread. "
            "Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _validate[Model: BaseModel](
    model: type[Model], options: Mapping[str, Any], presets: Mapping[str, Any]
) -> Model:
    """Read a model's settings over their preset. Unset ones that need a value get the usual one."""
    given = dict(presets.get(str(options.get("preset")).strip().lower(), {}))
    for name, field in model.model_fields.items():
        can_be_none = NoneType in get_args(field.annotation) or name == "evidence"
        if name in options and (options[name] is not None or can_be_none):
            given[name] = options[name]
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]["loc"]
        path = first[: 2 if first[0] == "cluster" else 1]
        value = given[str(path[0])]
        if len(path) > 1:
            value = value[path[1]]
        reasons = dict.fromkeys(
            item["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            for item in error.errors()
            if item["loc"][: len(path)] == path
        )
        raise InputError(
            f"The setting {'.'.join(map(str, path))} cannot be {value!r}: {', or '.join(reasons)}."
        ) from None
