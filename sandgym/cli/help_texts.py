"""Help texts that several commands share."""

ENV = "The environment: coding, conduct, search, or MODULE:FACTORY for a function that makes your own."
ACTIONS = "How the agent acts: mcp gives it a fixed set of tools, and terminal gives it bash."
TASKS = "The tasks: a file, folder, URL or data set name. Default: the environment's built-in tasks."
CORPUS = (
    "What a search task searches: a corpus file, an index, a Search-R1 server's URL, or live for Wikipedia. "
    "Default: the passages that come with the tasks."
)
SANDBOX = "What starts sandboxes: docker, podman, apptainer or bubblewrap. auto prefers Docker."
OPTIONAL_SANDBOX = f"{SANDBOX} Default: auto."
RUN_FOLDERS = "Run folders, or folders that `sandgym compare` wrote."
TITLE = "The page's heading. Default: the policies and environments."
MAX_TEXT = "The most characters to show of each message and tool result."
HOST = "The address to listen on. One that other machines can reach needs a token in $SANDGYM_SERVE_TOKEN."
PORT = "The port to listen on. 0 picks a free one."


def example(command: str) -> str:
    """The last lines of a command's help. The mark `\\b` keeps the command from being wrapped."""
    return f"\b\nExample:\n  sandgym {command}"
