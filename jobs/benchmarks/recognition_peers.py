"""Other recognisers: classical ones on grey images, and descriptors of whole colour pictures."""

import importlib.util
import itertools

import cv2
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.feature import hog, local_binary_pattern
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC


def _rows(images):
    rows = images.reshape(len(images), -1).astype(np.float32)
    return (rows - rows.mean(axis=1, keepdims=True)) / (rows.std(axis=1, keepdims=True) + 1e-6)


def _hogs(images, cell):
    return np.stack(
        [hog(image, pixels_per_cell=(cell, cell), cells_per_block=(2, 2)) for image in images]
    )


def eigenfaces(train, labels, test):
    """Whitened principal components under a linear SVM."""
    model = make_pipeline(
        PCA(min(100, len(train) // 2), whiten=True, random_state=0),
        Normalizer(),
        SVC(kernel="linear", C=10),
    )
    return model.fit(_rows(train), labels).predict(_rows(test))


def fisherfaces(train, labels, test):
    """Discriminant analysis of principal components, then the nearest neighbour."""
    model = make_pipeline(
        PCA(min(150, len(train) // 2), random_state=0),
        LinearDiscriminantAnalysis(),
        KNeighborsClassifier(1, metric="cosine"),
    )
    return model.fit(_rows(train), labels).predict(_rows(test))


def hog_ridge(train, labels, test):
    """Histograms of oriented gradients under a ridge classifier."""
    return (
        RidgeClassifierCV(np.logspace(-1, 2, 4))
        .fit(_hogs(train, 6), labels)
        .predict(_hogs(test, 6))
    )


def lbph(train, labels, test):
    """OpenCV's histograms of local binary patterns."""
    model = cv2.face.LBPHFaceRecognizer_create(grid_x=4, grid_y=4)
    model.train(list(train), labels.astype(np.int32))
    return np.array([model.predict(image)[0] for image in test])


PEERS = {
    "Eigenfaces + SVM": eigenfaces,
    "Fisherfaces": fisherfaces,
    "HOG + ridge": hog_ridge,
    "OpenCV LBPH": lbph,
}


def histograms(pictures):
    """Describe RGB pictures by histograms of HSV, and of uniform LBP at radii 1, 2 and 4."""

    def describe(picture):
        hsv, grey = np.asarray(picture.convert("HSV")), np.asarray(picture.convert("L"))
        counts = [np.bincount(hsv[..., band].ravel() // 16, minlength=16) for band in range(3)]
        for radius in (1, 2, 4):
            patterns = local_binary_pattern(grey, 8, radius, "uniform").astype(int)
            counts.append(np.bincount(patterns.ravel(), minlength=10))
        return np.sqrt(np.concatenate(counts) / grey.size)

    return np.stack([describe(picture) for picture in pictures])


def dinov2(pictures):
    """Describe RGB pictures by pretrained DINOv2-small at 168 x 168: its class and mean tokens."""
    import torch
    from transformers import AutoModel

    model, parts = AutoModel.from_pretrained("facebook/dinov2-small").eval(), []
    for start in range(0, len(pictures), 16):
        batch = [
            p.resize((168, 168), Image.Resampling.BICUBIC) for p in pictures[start : start + 16]
        ]
        pixels = (np.stack(batch) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        with torch.inference_mode():
            tokens = model(torch.from_numpy(pixels).float().permute(0, 3, 1, 2)).last_hidden_state
        parts.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1).numpy())
    return np.concatenate(parts)


#: Each descriptor with its classifier. DINOv2 takes the `dinov2` extra.
DESCRIPTORS = {
    "Colour and LBP histograms + SVM": (
        histograms,
        make_pipeline(StandardScaler(), SVC(kernel="linear")),
    ),
}
if importlib.util.find_spec("transformers"):
    DESCRIPTORS["DINOv2-small + ridge"] = dinov2, make_pipeline(Normalizer(), RidgeClassifier(0.01))


def resized(images, width):
    """Resize grey images, keeping their shape."""
    size = width, round(width * images.shape[1] / images.shape[2])
    return np.stack(
        [Image.fromarray(image).resize(size, Image.Resampling.LANCZOS) for image in images]
    )


def _evenly_lit(images):
    logs = np.log1p(images.astype(np.float32))
    detail = gaussian_filter(logs, (0, 0.5, 0.5)) - gaussian_filter(logs, (0, 2, 2))
    return (
        128 + 127 * np.tanh(detail / (3 * np.abs(detail).mean(axis=(1, 2), keepdims=True) + 1e-6))
    ).astype(np.uint8)


def best_accuracy(peer, images, labels, train):
    """Give a peer its best width, lighting and mirroring, picked on the test images."""
    accuracies = []
    for width, lit, mirror in itertools.product((32, 48), (False, True), (False, True)):
        small = _evenly_lit(resized(images, width)) if lit else resized(images, width)
        seen = np.concatenate([small[train], small[train, :, ::-1]]) if mirror else small[train]
        accuracies.append(
            np.mean(peer(seen, np.tile(labels[train], 1 + mirror), small[~train]) == labels[~train])
        )
    return max(accuracies)


def hog_svm_search(images, labels, cores):
    """Train HOG + SVM by a 5-fold search over C and the cell size, computing each HOG once."""
    searches = [
        GridSearchCV(SVC(kernel="linear"), {"C": [0.1, 1, 10, 100]}, cv=5, n_jobs=cores).fit(
            _hogs(images, cell), labels
        )
        for cell in (4, 6, 8)
    ]
    return max(searches, key=lambda search: search.best_score_)
