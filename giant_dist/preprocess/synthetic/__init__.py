"""A synthetic corpus with Amazon 2023's shape, and with a planted structure that a model should recover."""

from giant_dist.preprocess.synthetic.catalogue import TASTES, sequel_of, taste_of
from giant_dist.preprocess.synthetic.corpus import METADATA_FOLDER, Corpus, write_corpus

__all__ = ["METADATA_FOLDER", "TASTES", "Corpus", "sequel_of", "taste_of", "write_corpus"]
