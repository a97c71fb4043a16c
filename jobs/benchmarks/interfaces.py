"""Time every command and public function at two sizes: `python -m jobs.benchmarks.interfaces`.

The images are generated, and no default was chosen on them. The larger size has ten times as many.
"""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

import distfrag
from jobs.measuring import Report, describe_machine, fastest
from jobs.planted import Planted
from jobs.rig import running

SIZES = Planted(10, 6, test=6, side=96), Planted(100, 6, test=6, side=96)
PHOTOS = 12


def command(*arguments):
    """Run a Python command to its end."""
    with running(sys.executable, *arguments) as process:
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, arguments)


def uses(planted, folder):
    """Give each way to use distfrag as a call, by what it does and its interface."""
    source, run, out = planted.write(folder), folder / "run", folder / "out"
    shutil.rmtree(run, ignore_errors=True)
    distfrag.run(source, run)
    train, test = (sorted(source.glob(f"{side}/*/*.png")) for side in ("train", "test"))
    x, new = (np.stack([np.asarray(Image.open(file)) for file in files]) for files in (train, test))
    y, pairs = [file.parent.name for file in train], train[1 : 1 + planted.classes // 10]
    model, fitted = distfrag.load_model(run), distfrag.FragmentTransformer().fit(x, y)
    # Any class serves as a background, since only the time counts.
    finding, good = {"background": y[0], "until": "fit", "overwrite": True}, train[0].parent
    distfrag.run(source, folder / "finder", **finding)
    finder, reference = distfrag.load_model(folder / "finder"), distfrag.load_reference(good)

    def cli(*arguments):
        return partial(command, "-m", "distfrag", *arguments)

    def afresh(call):
        return lambda: (shutil.rmtree(out, ignore_errors=True), call())

    processes = {"scheduler": "processes"}
    return {
        "`run`, threads": afresh(cli("run", source, "--out", out)),
        "`run`, processes": afresh(cli("run", source, "--out", out, "--scheduler=processes")),
        "`run --preset paper`": afresh(cli("run", source, "--out", out, "--preset=paper")),
        "`run --reuse`": afresh(cli("run", source, "--out", out, "--reuse", run, "--pairs=0")),
        "`run`, already finished": cli("run", source, "--out", run),
        "`plan`": cli("plan", source),
        "`status`": cli("status", run),
        "`predict`, the test images": cli("predict", run, source / "test"),
        "`predict`, one image": cli("predict", run, test[0]),
        "`explain`": afresh(cli("explain", run, test[0], "--out", out / "why.png")),
        "`export`": afresh(cli("export", run, "--out", out)),
        "`diff`, one image against 1 and 10": afresh(cli("diff", test[-1], *pairs, "--out", out)),
        "`run --background`": afresh(cli("run", source, "--out", out, "--background", y[0])),
        "`find`, the test images": cli("find", folder / "finder", source / "test"),
        "`inspect`, the test images": cli("inspect", good, source / "test"),
        "`compare`": cli("compare", run, run),
        "`run()`, threads": afresh(partial(distfrag.run, source, out)),
        "`run()`, processes": afresh(partial(distfrag.run, source, out, **processes)),
        "`load_images()`": partial(distfrag.load_images, source),
        "`open_run()`": partial(distfrag.open_run, run),
        "`open_run()`, and all of the matrix": lambda: distfrag.open_run(run)["scores/ncc"].load(),
        "`load_model()`": partial(distfrag.load_model, run),
        "A model's `predict()`, the test images": partial(model.predict, test),
        "`part_scores()`, the test images": partial(model.part_scores, test),
        "`locate()`, the test images": lambda: [*map(finder.locate, test)],
        "`load_reference()`": partial(distfrag.load_reference, good),
        "`inspect()`, the test images": lambda: [*map(reference.inspect, test)],
        "`find_differences()`": partial(distfrag.find_differences, test[-1], pairs),
        "An estimator's `fit()`, threads": partial(distfrag.FragmentClassifier().fit, x, y),
        "An estimator's `fit()`, processes": afresh(
            partial(distfrag.FragmentClassifier(store=out, **processes).fit, x, y)
        ),
        "`transform()`, the test images": partial(fitted.transform, new),
    }


def photos(folder):
    """Write 12-megapixel JPEGs with a phone's grain, and so of a phone's size."""
    random = np.random.default_rng(0)
    for index in range(PHOTOS):
        scene = Image.fromarray(load_sample_image(["china.jpg", "flower.jpg"][index % 2]))
        large = np.asarray(scene.rotate(index).resize((4032, 3024), Image.Resampling.BICUBIC))
        grainy = large + 3 * random.standard_normal((3024, 4032, 1), np.float32)
        (folder / str(index % 2)).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(grainy.clip(0, 255).astype(np.uint8))
        picture.save(folder / f"{index % 2}/{index}.jpg", quality=92)
    return folder


def pillow_loop(source):
    """Make working images as anyone would."""
    for file in source.glob("*/*.jpg"):
        with Image.open(file) as image:
            image.convert("L").resize((64, 48), Image.Resampling.LANCZOS)


def main():
    """Print the targets, and then the table."""
    print(describe_machine())
    report = Report()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        report.table("", "distfrag", "Against", "Ratio", "Target")
        ours, _ = fastest(command, "-m", "distfrag", "--help", repeats=20)
        bare, _ = fastest(command, "-c", "import typer", repeats=20)
        times = f"{ours * 1e3:.0f} ms", f"Python importing typer: {bare * 1e3:.0f} ms"
        report.row("`--help`", *times, f"{ours / bare:.1f}x as long", "at most 5x")
        report.expect("--help", ours <= 5 * bare)

        source = photos(folder / "photos")
        plain, _ = fastest(pillow_loop, source)
        for workers in (1, 2):
            run = partial(distfrag.run, source, until="ingest", workers=workers)
            ours = min(run(folder / f"{workers}-{i}")["seconds"]["ingest"] for i in range(3))
            times = f"{ours / PHOTOS * 1e3:.0f} ms", f"Pillow: {plain / PHOTOS * 1e3:.0f} ms"
            name = f"`ingest` of a 12-megapixel JPEG, {workers} thread(s)"
            report.ratio(name, *times, plain / ours, 2 * workers)

        small, large = (
            {name: fastest(call, repeats=2)[0] for name, call in uses(size, folder).items()}
            for size in SIZES
        )
    report.table("Seconds", *(f"{s.classes * (s.train + s.test):,} images" for s in SIZES))
    for name in small:
        report.row(name, f"{small[name]:.2g}", f"{large[name]:.{2 + (large[name] > 9)}g}")
    report.close()


if __name__ == "__main__":
    main()
