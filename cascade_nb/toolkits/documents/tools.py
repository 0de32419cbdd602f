"""`document_tools`: searching a folder of documents, and reading a page of one."""

import functools
import os

from cascade_nb.core.text import counted, one_line
from cascade_nb.toolkits.documents.folder import Found, existing_folder, locate
from cascade_nb.toolkits.documents.index import Index, words_of
from cascade_nb.toolkits.documents.pages import Page
from cascade_nb.tools.definition import Tool, ToolConfig
from cascade_nb.values.quote import SEARCH_TOOL

MOST_HITS = 5
MOST_WORDS = 200
_FILES_NAMED = 10
_index_of = functools.lru_cache(maxsize=4)(Index)  # Each cell with --docs makes the tools again.


def document_tools(folder: str | os.PathLike[str]) -> list[Tool]:
    """Give a model `search_documents(query)` and `read_page(file, page)` for one folder.

    They read what `read_documents` reads, with the same page numbers, and nothing outside the
    folder. The first search reads every file, and later ones read only those that have changed.

    Args:
        folder: The folder, which is searched at any depth.

    Example:
        ```python
        import tempfile
        from pathlib import Path

        from cascade_nb import Agent, document_tools
        from cascade_nb.testing import ScriptedModel, call

        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "lease.txt").write_text("The rent is 900.")
            model = ScriptedModel([call("search_documents", query="rent"), "It is 900."])
            result = Agent(model=model, tools=document_tools(folder)).run_sync("The rent?")
        assert result.tool_results[0].seen == "[lease.txt, page 1]\\nThe rent is 900."
        ```
    """
    root = existing_folder(folder, "folder")
    index = _index_of(root)

    def search_documents(query: str) -> str:
        # The query is never repeated here, or the model could quote its own words as a source.
        words = list(dict.fromkeys(words_of(query)))
        hits, unread = index.search(words[:MOST_WORDS], MOST_HITS)
        blocks = [f"[{hit.file}, page {hit.page}]\n{hit.text}" for hit in hits]
        blocks = blocks or ["No page has any of those words. Try other words."]
        if len(words) > MOST_WORDS:
            blocks.append(f"[Only the first {MOST_WORDS} words were searched for.]")
        return "\n\n".join([*blocks, _unsearched(unread)] if unread else blocks)

    def read_page(file: str, page: int = 1) -> str:
        try:
            path = locate(root, file, can_list=False)
        except OSError as error:  # Its own text would hold the absolute path.
            raise ValueError(f"{one_line(file, 200)!r} cannot be read: {error.strerror}.") from None
        if path.is_dir():
            raise ValueError("That is a folder. Name a file that search_documents gave.")
        name = path.relative_to(root).as_posix()
        return _page_text(name, index.pages(Found(name, str(path))), page)

    # Reading a large folder for the first time can take minutes, so there is no time-out.
    return [
        ToolConfig(
            SEARCH_TOOL,
            "Search the user's documents by keywords. Gives the best passages, with file and page.",
            {"query": {"type": "string"}},
            search_documents,
            timeout_seconds=None,
        ),
        ToolConfig(
            "read_page",
            "Read a whole page of a document that search_documents named.",
            {"file": {"type": "string"}, "page": {"type": "integer", "minimum": 1}},
            read_page,
            timeout_seconds=None,
        ),
    ]


def _page_text(name: str, pages: list[Page], number: int) -> str:
    last = max(page.number or 0 for page in pages)
    if not (parts := [page for page in pages if page.number == number]):
        raise ValueError(f"The last page of {name!r} is {last}." if last else pages[0].error)
    text, error = "".join(part.text or "" for part in parts), parts[0].error
    if not text:
        raise ValueError(error)
    return f"[{name}, page {int(number)} of {last}{f'. {error}' if error else ''}]\n{text}"


def _unsearched(unread: dict[str, list[Page]]) -> str:
    names = [
        f"{name} ({counted(len(pages), 'page')})" if pages[0].number else name
        for name, pages in list(unread.items())[:_FILES_NAMED]
    ]
    more = f", and {len(unread) - _FILES_NAMED:,} more" if len(unread) > _FILES_NAMED else ""
    return f"[Could not be read in full, so may hold more: {', '.join(names)}{more}.]"
