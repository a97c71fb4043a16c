"""scikit-learn estimators that run the same pipeline as `distfrag run`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from distfrag.errors import InputError
from distfrag.evaluation.borders import border_warning
from distfrag.images.working import is_one_image
from distfrag.job import place
from distfrag.pipeline.api import train

#: Settings that choose among files or stages, which an estimator leaves to its caller.
_FOR_FILES = (
    "source",
    "out",
    "reuse",
    "exclude",
    "label_by",
    "group_by",
    "min_per_class",
    "max_per_class",
    "train_per_class",
    "until",
)


def _is_list_of_images(X: Any) -> bool:
    """Tell images that may differ in size from flat rows."""
    holds_objects = isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object)
    if not holds_objects or not len(X):
        return False
    first = next(iter(X))
    return isinstance(first, Image.Image) or np.ndim(first) > 1


class _FragmentEstimator(BaseEstimator):
    """Learns fragments from images.

    `X` is an array of shape (n, height, width) or (n, height, width, 3), a list of such images
    (of any sizes) or of Pillow images, or flat rows. Values are uint8, or of any real type: those
    are scaled by one range, which `fit` measures and the model keeps. To choose among other
    numbers of channels, give `settings={"channel": 2}`, counting from 1.

    Parameters
    ----------
    preset, width, candidates, distinctive, compact, crop, seed
        The settings of those names. None leaves the preset's value.
    image_shape
        `(height, width)` or `(height, width, 3)`, where `X` has flat rows.
    settings
        Any other settings, by name.
    store
        A folder that all Dask workers see. Each fit then runs in a sub-folder of it, on the
        active Dask client if there is one. Without it, a fit runs on threads, in memory.
    scheduler, workers
        Another place to run, as for the command.

    Attributes
    ----------
    model_ : Recogniser
        Its classes are the positions in `classes_`, as text.
    classes_ : ndarray
        The labels in `y`, sorted.
    metrics_ : dict
        What `metrics.json` would hold.
    """

    def __init__(
        self,
        *,
        preset: str = "default",
        image_shape: tuple[int, ...] | None = None,
        width: int | None = None,
        candidates: int | str | None = None,
        distinctive: int | None = None,
        compact: int | None = None,
        crop: tuple[int, int, int, int] | str | None = None,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
        store: str | os.PathLike[str] | None = None,
        scheduler: str | None = None,
        workers: int | None = None,
    ) -> None:
        self.preset = preset
        self.image_shape = image_shape
        self.width = width
        self.candidates = candidates
        self.distinctive = distinctive
        self.compact = compact
        self.crop = crop
        self.seed = seed
        self.settings = settings
        self.store = store
        self.scheduler = scheduler
        self.workers = workers

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Learn fragments from images and their classes.

        Parameters
        ----------
        X
            An array of shape (n, height, width) or (n, height, width, 3), a list of arrays or
            Pillow images, or flat rows of `image_shape`.
        y : array-like of shape (n,)
            Each image's class. There must be two or more.

        Returns
        -------
        self
            Fitted. It warns if the images' borders alone predict their class.
        """
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        images = self._images(X, reset=True)
        y = column_or_1d(y, warn=True)
        check_consistent_length(images, y)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("It takes two classes to tell apart, and y has only one class.")

        parameters = self.get_params(deep=False)
        options = {
            name: value
            for name, value in parameters.items()
            if value is not None and name not in ("image_shape", "settings", "store")
        }
        for name, value in (self.settings or {}).items():
            if name in parameters or name in _FOR_FILES:
                raise InputError(
                    f"{name!r} does not belong in settings=: it has a parameter, or is for files."
                )
            options[name] = value
        # Padded numbers sort as `classes` do, whatever their type.
        labels = [f"{code:0{len(str(len(classes)))}}" for code in codes]
        if (background := options.get("background")) is not None:
            padded = dict(zip(map(str, classes[codes]), labels, strict=True))
            if str(background) not in padded:
                raise InputError(f"The background is {background!r}, which is no class in y.")
            options["background"] = padded[str(background)]
        store = place(os.fspath(self.store)) if self.store else None
        self.model_, self.metrics_ = train(images, labels, options, store)
        self.classes_ = classes
        if self.metrics_["borders"]["predicts_class"]:
            warnings.warn(border_warning(self.metrics_["borders"]), stacklevel=2)
        return self

    def _images(self, X: Any, *, reset: bool) -> Sequence[Any]:
        if not reset:
            check_is_fitted(self)
        if _is_list_of_images(X):
            return list(X)
        if getattr(X, "ndim", 0) > 2:
            stack = np.asarray(X)
            if is_one_image(stack):
                raise InputError(
                    f"X has the shape {stack.shape}, as one image has. Put it in a list."
                )
            return list(stack)
        rows = validate_data(self, X, reset=reset, ensure_min_features=2 if reset else 1)
        if self.image_shape is None:
            raise InputError(
                f"X has the shape {rows.shape}. For flat rows, give image_shape=(height, width); "
                "put a single image in a list."
            )
        try:
            return list(rows.reshape(len(rows), *self.image_shape))
        except ValueError, TypeError:
            raise InputError(
                f"Rows of {rows.shape[1]} values do not fit image_shape={self.image_shape}."
            ) from None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.target_tags.required = True
        return tags


class FragmentClassifier(ClassifierMixin, _FragmentEstimator):
    """Recognise images by fragments.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = FragmentClassifier(image_shape=(8, 8), width=32, candidates=3000)
    >>> model.fit(X[:500:7], y[:500:7]).score(X[500:700], y[500:700]) > 0.8
    True
    """

    def decision_function(self, X: Any) -> NDArray[np.float32]:
        """Score images for each class.

        Parameters
        ----------
        X
            Images, in any form that `fit` takes.

        Returns
        -------
        ndarray of shape (n, class) or (n,)
            Each class's score or, for two classes, the second's lead over the first.
        """
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Recognise images.

        Parameters
        ----------
        X
            Images, in any form that `fit` takes.

        Returns
        -------
        ndarray of shape (n,)
            The one of `classes_` that scores highest.
        """
        best = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Give calibrated probabilities.

        Parameters
        ----------
        X
            Images, in any form that `fit` takes.

        Returns
        -------
        ndarray of shape (n, class)
            With a column for each of `classes_`, which are taken to be equally likely.
        """
        images = self._images(X, reset=False)
        return self.model_.predict_proba(images, workers=self.workers)

    def _scores(self, X: Any) -> NDArray[np.float32]:
        images = self._images(X, reset=False)
        return self.model_.recognise(images, workers=self.workers).scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on the checks' blobs, which are not pictures
        return tags


class FragmentTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _FragmentEstimator):
    """Describe images by the evidence for each selected fragment, as input to any classifier."""

    def transform(self, X: Any) -> NDArray[np.float32]:
        """Describe images by the selected fragments.

        Parameters
        ----------
        X
            Images, in any form that `fit` takes.

        Returns
        -------
        ndarray of shape (n, fragment)
            Standardised log scores or, with the paper preset, whether each is detected.
        """
        images = self._images(X, reset=False)
        model = self.model_
        return np.concatenate(model.map(model.transform, images, self.workers))

    @property
    def _n_features_out(self) -> int:
        return len(self.model_.fragments)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
