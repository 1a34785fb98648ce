"""Why a sentence was chosen: the values of a quote's `source`, and their wording for a reader."""

LIKE_MINDED, SUITS_USER, MARKS_ITEM = "like_minded", "suits_user", "marks_item"
ITEM_TOPIC, OTHER_REVIEWS = "item_topic", "other_reviews"
SOURCES = {
    LIKE_MINDED: "a like-minded user",
    SUITS_USER: "on what this user writes about",
    MARKS_ITEM: "on what marks the item",
    ITEM_TOPIC: "on the item's topic",
    OTHER_REVIEWS: "fallback: another review of it",
}
