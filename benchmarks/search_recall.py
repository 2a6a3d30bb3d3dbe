"""The share of supporting pages among the first 5 results, with the question as the query.

python benchmarks/search_recall.py QUESTIONS...
"""

import statistics
import sys

from sandgym.search import open_corpus
from sandgym.tasks import load_tasks

for source in sys.argv[1:]:
    tasks = load_tasks(source)
    index = open_corpus(None, tasks)
    shares = []
    for task in tasks:
        if wanted := set(task.evidence):
            found = {passage.title for passage in index.search(task.question, 5)}
            shares.append(len(wanted & found) / len(wanted))
    print(f"{source}: recall@5 {statistics.mean(shares):.3f} on {len(shares)} questions")
