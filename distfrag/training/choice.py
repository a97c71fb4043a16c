"""Choose, from a sample of the training images, their frame, the search and what is evidence.

The plainest choice stands unless a pilot study finds another clearly better. Where the images
themselves suggest another, any gain will do; and where nothing can be left out, they alone decide.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import stdtrit

from distfrag.fragments.candidates import STEP
from distfrag.images.backdrop import are_drawings, have_plain_backdrop
from distfrag.images.channels import BRIGHTNESS, COLOUR, GREY, QUALITIES, SIZE
from distfrag.images.decoding import Bands
from distfrag.images.readable import TrainingImages, in_grey
from distfrag.images.working import Framing
from distfrag.settings import ANYWHERE, LARGEST_SIDE, NEAR, TURNED, Settings
from distfrag.training.kernel_ridge import Kernels, Outcome, cross_validate
from distfrag.training.pilot import Pilot
from distfrag.training.sample import (
    ENOUGH_TO_LINE_UP,
    FEWEST_TO_LINE_UP,
    Sample,
    draw_sample,
    likeliest_twins,
)

#: Images that line up by less than the first figure lie anyhow. Faces exceed the second.
_ANYHOW, _UPRIGHT = 0.18, 0.3
#: Above this likeness one image is another, turned. Different specimens stay below 0.45.
_SAME_BUT_TURNED = 0.5
#: Any gain lowers the cross-entropy by this. A clear one does so with this confidence.
_LEAST_GAIN, _CONFIDENCE = 0.02, 0.975
#: It also lowers it by this share; or by the second in a set of more than so many images, which
#: learn for themselves much of what helps a small sample.
_CLEAR_SHARE, _CLEAR_SHARE_IF_LARGE, _LARGE = 0.1, 0.3, 2000
#: Line drawings are blurred by this share of the width, since no two hands draw one line alike.
_DRAWING_BLUR = 1 / 28
#: A wider search gains from finer detail. Five of `anywhere`'s windows span this width.
_ENLARGED_WIDTH = 90
#: A task of the pilot scores so many images.
_BATCH = 48


class _Choice(NamedTuple):
    framing: Framing
    outcome: Outcome | None  # None if no image could be left out
    reasons: list[str]


def choose(images: TrainingImages, settings: Settings) -> Framing:
    """Settle all that the settings leave open about how images are looked at.

    Parameters
    ----------
    images
        The training images, as the settings alone would frame them.
    settings
        A crop, search or evidence that they give is kept.

    Returns
    -------
    Framing
        With a line that says what was chosen, and why.
    """
    framing = _studied(images, settings)
    return _enlarged(framing, images) if settings.enlarge else framing


def _studied(images: TrainingImages, settings: Settings) -> Framing:
    framing = images.framing
    if not (settings.frame or "auto" in (settings.search, settings.evidence, settings.crop)):
        return _with_evidence(replace(framing, search=settings.search), settings.evidence)
    study = _Study(images, draw_sample(images, framing), settings)
    framing = replace(framing, backdrop=study.asks(have_plain_backdrop, framing))
    framed = replace(framing, crop="auto", height=settings.height or framing.width)
    may_frame = settings.frame and framing.backdrop and not (framing.crop or framing.boxed)
    if settings.search == "auto" and images.labels[-1] >= ENOUGH_TO_LINE_UP // 2:
        twins = likeliest_twins(images, framed if may_frame else framing)
        study = replace(study, sample=draw_sample(images, framing, twins))
    if framing.crop == "auto":
        chosen = study.framed(framing)
    elif may_frame:
        chosen = study.framed_or_not(framed, framing)
    else:
        chosen = study.best(framing)
    return replace(chosen.framing, reason="; ".join(chosen.reasons))


def _enlarged(framing: Framing, images: TrainingImages) -> Framing:
    """Show a wider search more detail, if the images have it and are few enough to afford it."""
    width = min(_ENLARGED_WIDTH, int(images.width) // STEP * STEP)
    few = len(images.labels) <= _LARGE
    if framing.search == NEAR or framing.blur or width <= framing.width or not few:
        return framing
    height = min(round(framing.height * width / framing.width / STEP) * STEP, LARGEST_SIDE)
    reason = "; ".join(filter(None, [framing.reason, f"enlarged to {width} wide for that search"]))
    return replace(framing, width=width, height=height, reason=reason)


def _with_evidence(framing: Framing, wanted: Iterable[str]) -> Framing:
    """Keep the channels of patterns, and add these. Grey images have no colour to add."""
    patterns = [name for name in framing.channels if name not in QUALITIES]
    possible = [name for name in QUALITIES if name != COLOUR or COLOUR in framing.channels]
    return replace(framing, channels=(*patterns, *(name for name in possible if name in wanted)))


@dataclass(frozen=True)
class _Study:
    """Compares choices on one sample."""

    images: TrainingImages
    sample: Sample
    settings: Settings

    @property
    def validated(self) -> bool:
        """Whether at least two classes can spare an image."""
        return bool(np.sum(np.bincount(self.sample.labels) > 1) > 1)

    def asks(self, question: Callable[[NDArray[np.uint8]], bool], framing: Framing) -> bool:
        """Put a question about the sample's grey images to a worker."""
        grey = self.images.pixels(replace(framing, channels=(GREY,)), self.sample.rows)
        (answer,) = self.images.run(partial(_on_grey, question), [grey])
        return bool(answer)

    def framed_or_not(self, by_object: Framing, framing: Framing) -> _Choice:
        """Frame objects on a plain backdrop, unless they do better where they lie."""
        framed = self.framed(by_object)
        framed.reasons.insert(0, "objects framed, as the backdrop is plain")
        if framed.outcome is None:
            return framed
        # A wider search would only find what the frame has found, so it waits until it is needed.
        whole = self.best(framing, widen=False)
        if len(self.images.labels) > _LARGE:
            keep = self._gains(whole.outcome, framed.outcome)
        else:
            keep = not self._gains(framed.outcome, whole.outcome, expected=True)
        return framed if keep else self.best(framing)

    def framed(self, framing: Framing) -> _Choice:
        """Choose for framed objects, which are blurred if they are line drawings."""
        if not (framing.backdrop and self.asks(are_drawings, framing)):
            return self.best(framing)
        blurred = self.best(replace(framing, blur=round(_DRAWING_BLUR * framing.width, 2)))
        blurred.reasons.insert(0, "thin lines blurred")
        if blurred.outcome is None:
            return blurred
        sharp = self.best(framing)
        return sharp if self._gains(blurred.outcome, sharp.outcome, expected=True) else blurred

    def best(self, framing: Framing, *, widen: bool = True) -> _Choice:
        """Choose the search and the evidence under one frame."""
        settings, given = self.settings, self.settings.evidence
        usual = _with_evidence(framing, [COLOUR] if given == "auto" else given)
        # The size of a crop tells only of the photograph's resolution.
        extra = [BRIGHTNESS, *[SIZE] * (framing.crop in ((), "auto"))] * (given == "auto")
        every = _with_evidence(framing, [*usual.channels, *extra])
        study = partial(_on_pilot, self.images.pixels(every, self.sample.rows), every, settings)
        if settings.search != "auto" or not widen:
            searches, expected = [NEAR if settings.search == "auto" else settings.search], None
        else:
            ((searches, expected),) = self.images.run(
                study, [partial(_worth_trying, self.sample.few)]
            )

        if not self.validated:
            search = expected or searches[0]
            reason = _WHY_UNVALIDATED[search] if settings.search == "auto" else "as given"
            return _Choice(replace(usual, search=search), None, [f"search {search}, {reason}"])

        kernels = self._kernels(study, searches)
        # Brightness can make up for what a wider search gives up, so each search may use it.
        trials = {
            usual.channels,
            tuple(n for n in every.channels if n in (*usual.channels, BRIGHTNESS)),
        }
        outcomes = {
            name: max(
                (self._outcome(own, each) for each in sorted(trials)), key=lambda o: o.probability
            )
            for name, own in kernels.items()
        }
        search = searches[0]
        for wider in searches[1:]:
            if self._gains(outcomes[search], outcomes[wider], expected=wider == expected):
                search = wider
        reason = _why(search, outcomes) if settings.search == "auto" else "as given"
        outcome = self._outcome(kernels[search], usual.channels)
        chosen = _Choice(replace(usual, search=search), outcome, [f"search {search}, {reason}"])
        for name in QUALITIES if given == "auto" else ():
            if name in every.channels:
                chosen = self._reconsidered(chosen, name, kernels[search])
        return chosen

    def _kernels(self, study: Callable[[Any], Any], searches: list[str]) -> dict[str, Kernels]:
        """Score the sample under each search, and make that search's kernels."""
        run, labels = partial(self.images.run, study), self.sample.labels
        (fragments,) = run([Pilot.fragments])
        batches = [slice(at, at + _BATCH) for at in range(0, len(labels), _BATCH)]
        score = partial(Pilot.scores, fragments=fragments)
        scored = run([partial(score, search=s, images=b) for s in searches for b in batches])
        tasks = [
            partial(Pilot.kernels, labels=labels, fragments=fragments, scores=np.dstack(own))
            for own in batched(scored, len(batches), strict=True)
        ]
        return dict(zip(searches, run(tasks), strict=True))

    def _reconsidered(self, choice: _Choice, name: str, kernels: Kernels) -> _Choice:
        """Add a channel that is not used, or drop one that is, if that is clearly better."""
        framing = _with_evidence(choice.framing, {*choice.framing.channels} ^ {name})
        outcome = self._outcome(kernels, framing.channels)
        # A wider search gives up a fragment's place, and then its brightness usually helps.
        expected = name == BRIGHTNESS and framing.search != NEAR
        trials = [("", choice.outcome, outcome)]
        if name != COLOUR and COLOUR in framing.channels:  # the model also serves grey images
            grey = (self._outcome(kernels, in_grey(f).channels) for f in (choice.framing, framing))
            trials.append((" in grey", next(grey), next(grey)))
        for where, old, new in trials:
            if old and self._gains(old, new, expected=expected):
                verb = "counts" if name in framing.channels else "ignored"
                figures = f"{new.probability:.0%} against {old.probability:.0%}{where}"
                return _Choice(framing, outcome, [*choice.reasons, f"{name} {verb} ({figures})"])
        return choice

    def _outcome(self, kernels: Kernels, channels: Sequence[str]) -> Outcome:
        return cross_validate([kernels[name] for name in channels], self.sample.labels)

    def _gains(self, old: Outcome | None, new: Outcome | None, *, expected: bool = False) -> bool:
        """Say whether `new` is clearly better or, if that is expected, better at all."""
        if old is None or new is None:
            return False
        gains = old.loss - new.loss
        share = _CLEAR_SHARE_IF_LARGE if len(self.images.labels) > _LARGE else _CLEAR_SHARE
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        clear = max(stdtrit(len(gains) - 1, _CONFIDENCE) * error, share * old.loss.mean())
        return bool(gains.mean() > max(_LEAST_GAIN, 0 if expected else clear))


_WHY_UNVALIDATED = {
    NEAR: "as nothing suggests a wider one",
    ANYWHERE: "as the images agree on no place",
    TURNED: "as the images agree on no angle",
}


def _why(search: str, outcomes: dict[str, Outcome]) -> str:
    """Give the figures that a search was chosen by."""
    best = max(outcomes, key=lambda name: outcomes[name].probability)
    figures = ", ".join(f"{name} {each.probability:.0%}" for name, each in outcomes.items())
    verdict = "it best" if best == search else "no other clearly better"
    return f"as a pilot finds {verdict} (probability of the right class: {figures})"


def _on_grey(question: Callable[[NDArray[np.uint8]], bool], grey: Bands) -> bool:
    return question(grey.take(slice(None))[:, 0])


def _on_pilot(
    pixels: Bands, framing: Framing, settings: Settings, task: Callable[[Pilot], Any]
) -> Any:
    return task(Pilot(pixels.take(slice(None)), framing, settings))


def _worth_trying(rows: NDArray[np.int64], pilot: Pilot) -> tuple[list[str], str | None]:
    """List the searches to compare, and name the wider one that the images suggest, if any."""
    few = replace(pilot, pixels=pilot.pixels[rows])
    if len(few.pixels) < FEWEST_TO_LINE_UP:
        return [NEAR, ANYWHERE, TURNED], None
    place, up = few.line_up()
    searches = [NEAR, ANYWHERE, *[TURNED] * (up < _UPRIGHT)]
    if place < _ANYHOW:
        return searches, ANYWHERE
    # Images that match better upside down are each other, turned. Writing has a right way up,
    # however little it shows.
    if abs(up) >= _ANYHOW or pilot.framing.blur:
        return searches, None
    angle, likeness = few.under_turns()
    return searches, TURNED if angle < _ANYHOW and likeness < _SAME_BUT_TURNED else None
