"""Retrievers: the on-disk index, corpus readers and live Wikipedia."""

from sandgym.search.index.building import build_index
from sandgym.search.index.searching import Index
from sandgym.search.opening import Corpus, open_corpus
from sandgym.search.remote.retrieval_server import RetrievalServer
from sandgym.search.remote.wikipedia import LiveWikipedia
from sandgym.search.retriever import Retriever

__all__ = ["Corpus", "Index", "LiveWikipedia", "RetrievalServer", "Retriever", "build_index", "open_corpus"]
