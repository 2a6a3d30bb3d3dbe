"""An outside MCP server's result as the text that the agent reads."""

import json

from mcp import types


def result_text(result: types.CallToolResult) -> str:
    """The content blocks, and then the structured content, unless the blocks only repeat it."""
    texts = [_block_text(block) for block in result.content]
    structured = result.structured_content
    if structured is not None and not _repeats(texts, structured):
        texts.append(json.dumps(structured, ensure_ascii=False))
    return "\n".join(texts)


def _repeats(texts: list[str], structured: object) -> bool:
    """The SDK wraps a value that is no object as `{"result": value}`, and gives a list a block an item."""
    if any(_spells(text, structured) for text in texts):
        return True
    if not texts or not isinstance(structured, dict) or len(structured) != 1:
        return False
    (value,) = structured.values()
    if any(_spells(text, value) for text in texts):
        return True
    return isinstance(value, list) and len(value) == len(texts) and all(map(_spells, texts, value))


def _spells(text: str, value: object) -> bool:
    try:
        return text == value or bool(json.loads(text) == value)
    except (ValueError, RecursionError):
        return False


def _block_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[link: {block.uri}]"
    if isinstance(block, types.EmbeddedResource):
        return getattr(block.resource, "text", f"[resource, not shown: {block.resource.uri}]")
    return f"[{block.type}, not shown: {block.mime_type}]"
