"""Why a sentence was chosen: the values of a quote's `source`, and their wording for a reader."""

from enum import IntEnum

SOURCES = {
    "like_minded": "a like-minded user",
    "suits_user": "on what this user writes about",
    "marks_item": "on what marks the item",
    "item_topic": "on the item's topic",
    "other_reviews": "fallback: another review of it",
}


class Source(IntEnum):
    like_minded, suits_user, marks_item, item_topic, other_reviews = range(5)
