"""The default choice: the sentences that best foretell the user's own review, in the verdict's tone.

A word's chance of being in that review comes from how often the item's reviews and the user's have it.
Each sentence is chosen for the words that the earlier ones lack.
"""

import numba
import numpy as np

from giant_dist.explain.reading import Bag

# The default's weights were chosen on validation reviews. Their unit is one of the item's most usual words.
USER_SHARE, USER_PRIOR, ITEM_PRIOR = 0.85, 2.2, 11.0
ONCE = 0.65
"""Is taken off a word's count: that the sentence's own review has the word is no evidence."""
WORD_COST, LENGTH_COST, COMMONNESS_COST, REPEAT_COST = 0.42, 0.003, 0.15, 0.3
FLAW_COST, LIKE_MINDED_GAIN = 1.0, 0.2
TONE_GAIN, TONE_CAP, DISCORD_COST, RATING_COST = 0.5, 1.2, 1.05, 0.4
CLASH_COST = 100.0
"""A sentence that clearly says the opposite of the verdict is a last resort."""


def word_gains(item: Bag, user: Bag, share: np.ndarray) -> np.ndarray:
    """[2, the item's words]: what each adds to a sentence for the user, and to one that marks the item."""
    gains, of_item = _gains(
        item.words, item.counts, item.reviews, user.words, user.counts, user.reviews, share
    )
    # Longer reviews have every word more often, and should not buy longer sentences.
    usual_ones = np.sort(of_item)[-20:]
    return gains * (len(usual_ones) / (usual_ones.sum() or 1)) - WORD_COST


@numba.njit(cache=True, nogil=True)
def _gains(
    words: np.ndarray,
    counts: np.ndarray,
    reviews: int,
    user_words: np.ndarray,
    user_counts: np.ndarray,
    user_reviews: int,
    share: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    gains, of_item, at = np.empty((2, len(words))), np.empty(len(words)), 0
    for place, word in enumerate(words):
        while at < len(user_words) and user_words[at] < word:
            at += 1
        used = user_counts[at] if at < len(user_words) and user_words[at] == word else 0
        usual = share[word]
        of_item[place] = (counts[place] - ONCE + ITEM_PRIOR * usual) / (reviews + ITEM_PRIOR)
        of_user = (used + USER_PRIOR * usual) / (user_reviews + USER_PRIOR)
        gains[0, place] = of_item[place] + USER_SHARE * (of_user - usual)
        gains[1, place] = of_item[place] - COMMONNESS_COST * usual
    return gains, of_item


@numba.njit(cache=True, nogil=True)
def merits(
    allowed: np.ndarray, tone: np.ndarray, liked: np.ndarray, flaws: np.ndarray, length: np.ndarray, sign: int
) -> np.ndarray:
    """What each sentence is worth apart from its words."""
    merit = np.empty(len(tone))
    for at in range(len(tone)):
        accord = sign * tone[at] / TONE_CAP
        discord = (
            DISCORD_COST * (accord < 0) + CLASH_COST * (accord < -1) + RATING_COST * (sign * liked[at] < 0)
        )
        merit[at] = (
            TONE_GAIN * min(max(accord, -1), 1) - discord - FLAW_COST * flaws[at] - LENGTH_COST * length[at]
        )
        merit[at] = merit[at] if allowed[at] else -np.inf
    return merit


@numba.njit(cache=True, nogil=True)
def choose(
    gains: np.ndarray,
    merit: np.ndarray,
    like_minded: np.ndarray,
    review: np.ndarray,
    words: np.ndarray,
    offsets: np.ndarray,
    count: int,
) -> list[int]:
    """Up to `count` sentences, of which the last marks the item. `offsets` cut `words` into sentences."""
    said, chosen = np.zeros(gains.shape[1], np.bool_), [0][:0]
    for turn in range(count):
        side, best, most = int(turn == count - 1), -1, -np.inf
        for at in range(len(merit)):
            total, news = merit[at] + LIKE_MINDED_GAIN * like_minded[at] * (1 - side), turn == 0
            for word in words[offsets[at] : offsets[at + 1]]:
                total += -REPEAT_COST if said[word] else gains[side, word]
                news |= not said[word]
            if news and total > most:
                best, most = at, total
        if best < 0:
            break
        chosen.append(best)
        for word in words[offsets[best] : offsets[best + 1]]:
            said[word] = True
        for at in range(len(merit)):
            merit[at] -= FLAW_COST * (review[at] == review[best])
    return chosen
