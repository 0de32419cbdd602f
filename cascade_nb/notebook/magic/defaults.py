"""The flags' defaults as traits, so that `%config`, `%cascade config` and the panel agree."""

from typing import Any

import traitlets
from traitlets.config import Configurable

from cascade_nb.notebook.magic.flags import FLAGS, Flag, Options, merged

_LASTING = [flag for flag in FLAGS.values() if flag.lasting]


class _FlagTrait(traitlets.Any):
    def __init__(self, flag: Flag) -> None:
        super().__init__(None, allow_none=True, help=flag.help)
        self.tag(config=True)
        self._flag = flag

    def validate(self, owner: object, value: Any) -> Any:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        return self._flag.read(text)


class Defaults(Configurable):
    vars().update({flag.name: _FlagTrait(flag) for flag in _LASTING})

    @property
    def defaults(self) -> Options:
        return merged({}, {flag.name: getattr(self, flag.name) for flag in _LASTING})

    def set_defaults(self, options: Options) -> None:
        """Replace all the defaults."""
        for flag in _LASTING:
            # %config applies its whole section again each time, which would undo this.
            self.config[type(self).__name__].pop(flag.name, None)
            setattr(self, flag.name, options.get(flag.name))
