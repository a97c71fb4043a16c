import numpy as np

from distfrag.evaluation.confusion import confused_pairs


def test_pairs_with_mistakes_come_before_pairs_that_are_only_close():
    labels = np.arange(4).repeat(10)
    scores = np.eye(4)[labels]
    scores[:10, 1] = 0.99  # always close, but never wrong
    scores[[20, 21], 3] = scores[10, 2] = 1.1
    assert confused_pairs(scores, labels, 3).tolist() == [[2, 3], [1, 2], [0, 1]]
