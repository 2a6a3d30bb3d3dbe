"""Retrievers: the on-disk index, corpus readers and live Wikipedia."""

from sandgym.search.building import build_index
from sandgym.search.index import Index
from sandgym.search.live import LiveWikipedia
from sandgym.search.opening import Corpus, open_corpus
from sandgym.search.remote import RetrievalServer
from sandgym.search.retriever import Retriever

__all__ = ["Corpus", "Index", "LiveWikipedia", "RetrievalServer", "Retriever", "build_index", "open_corpus"]
