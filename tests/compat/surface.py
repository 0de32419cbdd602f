"""The names and arguments that a release's manual shows, as JSON.

Run it in a checkout of the release, with that checkout on the path. Whatever the manual does not
show is free to change.
"""

import inspect
import json
import pkgutil
import re
from pathlib import Path

MODULES = ["", ".tools", ".testing", ".events", ".exceptions", ".providers.local"]
POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def code_in_manual():
    """The code spans and the code blocks of the pages for users."""
    pages = [Path("README.md"), *Path("docs").rglob("*.md")]
    text = "\n".join(page.read_text() for page in pages if page.name != "architecture.md")
    return "\n".join(re.findall(r"(?s)```.*?```|`[^`\n]+`", text))


def parameters(function):
    """Each named parameter's position, or None if it has none, and whether it is required."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}
    return {
        one.name: [at if one.kind in POSITIONAL else None, one.default is one.empty]
        for at, one in enumerate(found)
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    }


def names(code):
    words, found = set(re.findall(r"\w+", code)), {}

    def add(path, value):
        """Arguments are pinned only for what the manual calls, and only those that it names."""
        is_called = re.search(rf"\b{re.split('[.:]', path)[-1]}\(", code)
        pinned = parameters(value) if is_called else None
        found[path] = pinned and {k: v for k, v in pinned.items() if k in words or v[1]}

    for suffix in MODULES:
        module = pkgutil.resolve_name(f"cascade_nb{suffix}")
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        for name in sorted(words & set(getattr(module, "__all__", own))):
            add(f"cascade_nb{suffix}:{name}", value := getattr(module, name))
            bases = value.__mro__ if inspect.isclass(value) and not suffix else ()
            members = {m for base in bases if "cascade_nb" in base.__module__ for m in vars(base)}
            for member in sorted(members):
                if re.search(rf"[.`]{member}\b", code) and not member.startswith("_"):
                    add(f"cascade_nb{suffix}:{name}.{member}", getattr(value, member))
    return found


if __name__ == "__main__":
    lines = (
        f"{json.dumps(name)}: {json.dumps(one)}" for name, one in names(code_in_manual()).items()
    )
    print("{\n" + ",\n".join(lines) + "\n}")
