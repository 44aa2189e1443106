"""How likely each label is to be wrong.

That the other folds disagree with a label proves little, since they make mistakes of their own. So the labels are
explained as a mixture: most follow the opinions of opinions.py, and a share of them are slips, drawn at random
from the data's labels. That share, and how far each opinion is to be trusted, are fitted to the data. Bayes' rule
then says, for each row, which of the two it probably is.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logsumexp

from vit.studies.audit.opinions import out_of_fold_opinions

MOST_TO_FIT = 10_000  # rows. The mixture has only three numbers to fit.
# The fit begins as if it had already seen these labels, which matters only where the data says little.
PRESUMED_RIGHT = 20
PRESUMED_SLIPS = 1


class Mixture(NamedTuple):
    logit_weight: float
    vote_weight: float
    slips: float  # their share of the labels

    def log_probabilities(self, logits: np.ndarray, votes: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Of each image's true class. A class with a large share of the labels is likelier from the start."""
        return log_softmax(self.logit_weight * logits + self.vote_weight * votes + np.log(shares), axis=1)


def judge_labels(
    features: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int, advance: Callable[[], None]
) -> pd.DataFrame:
    """For each row its likeliest class, three probabilities, and the log-odds that its label is wrong.

    There are two or more classes, each with a group or more for each fold. A group's rows do not vouch for each other.
    A row is missing from the result if the other folds had no image of its class.
    """
    numbers, classes = pd.factorize(labels, sort=True)
    logits, votes = out_of_fold_opinions(features, numbers, groups, seed, advance)
    (rows,) = np.isfinite(logits[np.arange(len(logits)), numbers]).nonzero()
    shares = np.bincount(numbers) / len(numbers)
    logits, votes, numbers = logits[rows], votes[rows], numbers[rows]

    sample = np.random.RandomState(seed).permutation(len(rows))[:MOST_TO_FIT]
    mixture = fit_mixture(logits[sample], votes[sample], numbers[sample], shares)
    log_p = mixture.log_probabilities(logits, votes, shares)
    is_label = numbers[:, None] == np.arange(len(classes))
    of_label = log_p[is_label]
    of_others = logsumexp(np.where(is_label, -np.inf, log_p), axis=1)

    # A label is wrong if the image is of another class, and a slip drew this label.
    # It is right if the image is of this class, and there was no slip, or the slip drew this very label.
    drawn = mixture.slips * shares[numbers]
    log_odds = (of_others + np.log(drawn)) - (of_label + np.log(1 - mixture.slips + drawn))
    columns = {
        "suggestion": classes[log_p.argmax(axis=1)],
        "p_wrong": expit(log_odds),
        "p_label": np.exp(of_label),
        "p_suggestion": np.exp(log_p.max(axis=1)),
        "log_odds": log_odds,
    }
    return pd.DataFrame(columns, index=rows)


def fit_mixture(logits: np.ndarray, votes: np.ndarray, numbers: np.ndarray, shares: np.ndarray) -> Mixture:
    """The mixture under which these labels are likeliest."""
    logits, votes = logits.astype(float), votes.astype(float)  # The search takes very small steps.
    logit_spread = logits[np.isfinite(logits)].std() + 1e-9
    vote_spread = votes.std() + 1e-9

    def mixture_at(point: np.ndarray) -> Mixture:
        return Mixture(np.exp(point[0]) / logit_spread, point[1] / vote_spread, expit(point[2]))

    def cost(point: np.ndarray) -> float:
        mixture = mixture_at(point)
        slips = mixture.slips
        p_label = np.exp(mixture.log_probabilities(logits, votes, shares)[np.arange(len(numbers)), numbers])
        seen = np.log((1 - slips) * p_label + slips * shares[numbers]).sum()
        presumed = PRESUMED_RIGHT * np.log(1 - slips) + PRESUMED_SLIPS * np.log(slips)
        # Without a penalty, classes that are perfectly apart would drive the weights up without end.
        penalty = np.square(point[:2]).sum() / 8
        return penalty - seen - presumed

    return mixture_at(minimize(cost, [1.0, 0.0, -3.0], bounds=[(-4, 4), (0, 20), (-15, 2)]).x)
