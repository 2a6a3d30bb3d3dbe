"""Has a model word a task's request. It sees only the prompt, so it cannot give away what that does not."""

from collections.abc import Callable

from sandgym.records.text import without_thinking
from sandgym.tasks.mine.prompts import Prompt

_LONGEST = 2000
_INSTRUCTION = (
    "Below is a programming task. Rewrite its opening as a user of the project would word a bug report or a "
    "feature request, in one or two short paragraphs: what they do, what happens, and what should happen. "
    "Ask for nothing that the task does not, and suggest no way to implement it. The names and examples will "
    "be printed below your text, so do not repeat them. Reply with your text alone."
)


def worded(prompt: Prompt, rewrite: Callable[[str], str] | None) -> str:
    """The prompt's text. The details stay as they are, since a task is fair only with all of them."""
    if rewrite is None:
        return prompt.text
    request = without_thinking(rewrite(f"{_INSTRUCTION}\n\n{prompt.text}")).strip()
    if not request or len(request) > _LONGEST:
        return prompt.text
    return prompt._replace(request=request).text
