"""The labels of the reports' tests, and ways to read a page."""

import numpy as np

from tests.sample import QUICK_DEFAULT

SETTINGS = QUICK_DEFAULT | {"skip_bad": True, "pairs": "all"}
LONG = "a very long name of a species with its genus and its family before it " * 2
LABELS = [
    "</script><b>x</b>",
    "=1+1 #&%",
    "Zoë_李_Entrée",
    "{{ 7 }} & <!--",
    LONG + "male",
    LONG + "female",
]


def drawn_box(picture, width):
    """Give the left, top, right and bottom of a picture's one box, if it were `width` wide."""
    outer, inner = picture.bounding_box(), picture.locator(".box").bounding_box()
    left, top = inner["x"] - outer["x"], inner["y"] - outer["y"]
    edges = [left, top, left + inner["width"], top + inner["height"]]
    return np.array(edges) * width / outer["width"]


def path_of(picture):
    return picture.locator("img").get_attribute("alt").split(" (")[0]


def address_of(page, selector):
    return page.locator(selector).first.get_attribute("href")


def serially(_, function, tasks):
    return map(function, tasks)
