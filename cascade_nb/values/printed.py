"""What a tool returns when the model should get its printed text as well as its value."""

from typing import Any, NamedTuple

from cascade_nb.core.text import cut_middle
from cascade_nb.values.render import Rendered, render


class Printed(NamedTuple):
    text: str
    #: None is no value, as in a notebook's cell.
    value: Any

    def rendered(self, limit: int) -> Rendered:
        if self.value is None:
            return render(self.text.rstrip() or "The code ran, and printed nothing.", limit)
        value = render(self.value, limit - min(len(self.text), limit // 2))
        text = cut_middle(self.text, limit - len(value.text))
        portion = value.portion or (None if text == self.text else "part of what was printed")
        return Rendered(f"{text.rstrip()}\n{value.text}" if text else value.text, portion)
