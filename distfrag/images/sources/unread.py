"""Say why a source gives no classes of images, and what to do about it."""

import re
from collections.abc import Iterable
from glob import escape
from pathlib import Path

from distfrag.errors import InputError

#: By extension: what such a file is, and the way to use it.
_KINDS = {
    r"zip|tar|t?gz|bz2|xz|zst|7z|rar": "an archive. Unpack it, and give the folder as the source",
    r"np[yz]|h(df)?5|mat|pkl|pt|parquet|arrow|tfrecords?": (
        "a file of arrays, which is not read. Save the images as PNG or TIFF or, in Python, "
        "pass them to FragmentClassifier.fit"
    ),
    r"xls[xm]?|ods|numbers": "a spreadsheet. Save it as 'CSV UTF-8', and give that as the source",
    r"mp4|m4v|mov|avi|mkv|webm|pdf": "no image file. Save its frames or pages as images",
    r"xml|ya?ml|jsonl": "in a format that is not read. Export the labels as COCO JSON or as CSV",
}
#: How the file of one image's boxes begins.
_BOX_FILES = {"YOLO": rb"\s*\d+( +[\d.e-]+){4}", "Pascal VOC": rb".{0,99}<annotation"}


def refuse_unread_kinds(files: Iterable[Path]) -> None:
    """Name the first file that may hold images or labels, but in a form that is not read."""
    for file in files:
        for extensions, kind in _KINDS.items():
            if re.fullmatch(extensions, file.suffix[1:], re.I):
                raise InputError(f"{file} is {kind}.")


def refuse_box_files(root: Path, images: Iterable[Path]) -> None:
    """Name the first file under `root` that holds the labelled boxes of one of some images."""
    for image in images:
        for file in root.rglob(f"{escape(image.stem)}.[tx][xm][tl]"):
            for name, start in _BOX_FILES.items():
                if re.match(start, file.read_bytes(), re.S):
                    raise InputError(
                        f"The labels are in {name} files such as {file}, which are not read. "
                        "Export them as COCO JSON, or as a CSV file with the columns "
                        "path,label,left,top,right,bottom in pixels."
                    )
