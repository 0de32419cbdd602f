"""A release's public names, arguments and flags, as JSON. Run it with that release on the path."""

import dataclasses
import inspect
import json

import cascade_nb
import cascade_nb.exceptions
import cascade_nb.tools

#: Methods that their docstrings or the manual call internal.
INTERNAL = {"Agent.setup", "CascadeAgent.setup", "Session.record", "RunResult.display_with"}
INTERNAL |= {f"ScriptedModel.{name}" for name in ("complete", "prepare")}


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[one.name, one.kind.name, _default(one)] for one in found]


def _default(parameter):
    if parameter.default is parameter.empty:
        return "required"
    is_plain = isinstance(parameter.default, str | int | float | tuple | None)
    return repr(parameter.default) if is_plain else "optional"


def surface():
    modules = {
        "cascade_nb": cascade_nb.__all__,
        "cascade_nb.tools": cascade_nb.tools.__all__,
        "cascade_nb.testing": ["ScriptedModel", "call"],
        "cascade_nb.exceptions": [n for n in vars(cascade_nb.exceptions) if n.endswith("Error")],
        "cascade_nb.providers.local": ["unload"],
    }
    found = {}
    for module, names in modules.items():
        for name in names:
            value = getattr(__import__(module, fromlist=[name]), name)
            found[f"{module}:{name}"] = parameters(value)
            if module == "cascade_nb" and inspect.isclass(value):
                found |= _members(name, value)
    for name, value in vars(cascade_nb.events).items():
        if dataclasses.is_dataclass(value) and issubclass(value, cascade_nb.events.Event):
            found[f"cascade_nb:events.{name}"] = parameters(value)
    return found


def _members(name, kind):
    own = (base for base in kind.__mro__ if base.__module__.startswith("cascade_nb"))
    members = {member for base in own for member in vars(base) if not member.startswith("_")}
    return {
        f"cascade_nb:{name}.{member}": parameters(getattr(kind, member))
        for member in sorted(members)
        if f"{name}.{member}" not in INTERNAL
    }


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in surface().items())
    print("{\n" + ",\n".join(lines) + "\n}")
