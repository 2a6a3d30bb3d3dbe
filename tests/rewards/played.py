"""Records built by hand, for tests of hooks and advantages."""

from sandgym.records import Action, Episode, Passage, SearchTask, ToolCall, ToolResult, Turn

TASK = SearchTask(id="capital", question="What is the capital of France?", answers=["Paris"])


def searched(*passages, query="q", text="", **turn):
    """A turn whose search showed these (title, text) pairs."""
    found = [Passage(title=title, text=body) for title, body in passages]
    output = "\n".join(f"[{passage.title}] {passage.text}" for passage in found)
    calls = [ToolCall(name="search", arguments={"query": query})]
    results = [ToolResult(name="search", output=output, evidence=found)]
    return Turn(action=Action(text, calls), calls=calls, results=results, **{"observation": output} | turn)


def submitted(answer="Paris"):
    calls = [ToolCall(name="submit", arguments={"answer": answer})]
    return Turn(action=Action(calls=calls), calls=calls, results=[ToolResult(name="submit", output="")])


def in_terminal(turn):
    """The same turn, with its calls run as commands."""
    calls = [ToolCall(name="bash", arguments={"command": "..."})]
    evidence = [passage for result in turn.results for passage in result.evidence]
    result = ToolResult(
        name="bash", output=turn.observation, evidence=evidence, nested=list(turn.exchanges())
    )
    return turn.model_copy(update={"calls": calls, "results": [result]})


def answered(answer, task=TASK, **fields):
    return Episode(task=task, answer=answer, turns=[submitted(answer)], **fields)


def turn_values(hook, turns, task=TASK):
    episode = Episode(task=task, turns=turns)
    return [hook(turn, episode.until(index)) for index, turn in enumerate(turns)]
