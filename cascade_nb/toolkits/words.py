"""A typed command line as its words."""

import os
import re
import shlex

# C:\tools, \\host\share, .\server.exe or venv\Scripts, at the start of a word or after an =.
_WINDOWS_PATH = re.compile(r"""(?:^|[\s="'])(?:[A-Za-z]:\\|(?:\\|[\w.~%-]+)\\[\w.])""")
_ESCAPED_QUOTE = re.compile(r'\\"\S')


def split_words(text: str) -> list[str]:
    """Split as a shell does, but keep the backslashes of Windows paths.

    Raises ValueError if a quote is not closed.
    """
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if os.name == "nt" or _WINDOWS_PATH.search(text):
        if not _ESCAPED_QUOTE.search(text):
            words.escape = ""
        else:  # A path beside JSON, say: only a backslash before a quote is an escape.
            return shlex.split(re.sub(r"""('[^']*')|\\(?!")""", lambda m: m[1] or r"\\", text))
    return list(words)
