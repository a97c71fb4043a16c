"""What a run says of itself, in the attributes of its root group."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from distfrag.errors import InputError
from distfrag.store.places import Store, write_durably
from distfrag.store.schema import RUN_FORMAT


@dataclass
class StageRecord:
    """A stage that has begun, and what it owns."""

    fingerprint: str  # of its inputs and settings
    group: str | None  # None too for a matrix that was discarded, or is another run's
    files: dict[str, str]  # name to checksum, which is empty until the stage ends
    seconds: float | None = None  # set when it ends
    version: str = ""  # of the distfrag that began it
    described: str = ""  # the checksum of its group's and arrays' metadata, once it ends


@dataclass
class Record:
    """A run's settings and progress."""

    distfrag_format: int = RUN_FORMAT
    version: str = ""  # of distfrag
    source: str = ""
    reused: str = ""  # the run whose matrix it reads
    complete: bool = False  # whether every stage has ended with these settings
    training_images: str = ""  # their digest, for the source that the ingest stage is for
    metrics: str = ""  # the checksum of that file, once it is written
    settings: dict[str, Any] = field(default_factory=dict)
    stages: dict[str, StageRecord] = field(default_factory=dict)

    @property
    def lost(self) -> bool:
        """Whether this stands in for a record that is damaged, and so names no version."""
        return bool(self.stages) and not self.version

    def finished(self, stage: str) -> bool:
        """Say whether a stage has ended."""
        return stage in self.stages and self.stages[stage].seconds is not None

    def holds(self, stage: str, fingerprint: str) -> bool:
        """Say whether a stage has ended with this fingerprint, and its arrays were kept."""
        recorded = self.stages.get(stage)
        kept = recorded and recorded.group and recorded.fingerprint == fingerprint
        return bool(kept) and self.finished(stage)


def read_record(arrays: Store) -> Record | None:
    """Read a store's record, or give None if distfrag did not write it."""
    try:
        stored = arrays.with_read_only(True).get_sync("zarr.json")  # which creates no folder
        attributes = json.loads(stored.to_bytes() if stored else b"")["attributes"]
        if attributes["distfrag_format"] > RUN_FORMAT:
            raise InputError(
                f"This run has format {attributes['distfrag_format']}, and this distfrag reads "
                f"formats up to {RUN_FORMAT}. Upgrade distfrag."
            )
        stages = {name: StageRecord(**stage) for name, stage in attributes["stages"].items()}
        names = attributes.keys() & {field.name for field in fields(Record)} - {"stages"}
        return Record(**{name: attributes[name] for name in names}, stages=stages)
    except FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError:
        return None


def write_record(arrays: Store, record: Record) -> None:
    """Replace the root group's metadata, dropping any consolidated copy that would go stale."""
    root = {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": asdict(record) | {"distfrag_format": RUN_FORMAT},
    }
    write_durably(arrays, "zarr.json", json.dumps(root, indent=1).encode())
