"""Retrievers: the on-disk index, corpus readers and live Wikipedia."""

from sandgym.search.index import Index
from sandgym.search.opening import Corpus, open_corpus
from sandgym.search.retriever import Retriever

__all__ = ["Corpus", "Index", "Retriever", "open_corpus"]
