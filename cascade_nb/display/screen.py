"""Printed text as a terminal would leave it: the last frame of a progress bar, and no colours."""

import re

_CONTROL = re.compile(r"(\r|\n|\x08|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\))")


class Screen:
    def __init__(self) -> None:
        self._lines = [""]
        self._row = 0
        self._at_start = False
        #: The number of characters that show.
        self.size = 0
        #: Whether any text was overwritten.
        self.is_redrawn = False

    def write(self, text: str) -> None:
        for index, piece in enumerate(_CONTROL.split(text)):
            if index % 2:
                self._obey(piece)
            elif piece:
                self._set(piece if self._at_start else self._lines[self._row] + piece)
                self._at_start = False

    def _set(self, line: str) -> None:
        self.size += len(line) - len(self._lines[self._row])
        self._lines[self._row] = line

    def _obey(self, control: str) -> None:
        if control == "\n":
            self._row, self._at_start = self._row + 1, True
            if self._row == len(self._lines):
                self._lines.append("")
                self.size += 1
        elif control == "\x08":
            self._set(self._lines[self._row][:-1])
            self.is_redrawn = True
        elif control == "\r":
            self._at_start = self.is_redrawn = True
        elif up := re.fullmatch(r"\x1b\[(\d{0,4})[AF]", control):
            self._row = max(0, self._row - int(up[1] or 1))

    def __str__(self) -> str:
        return "\n".join(line.rstrip() for line in self._lines).strip("\n")


def as_left_on_screen(text: str) -> str:
    screen = Screen()
    screen.write(text)
    return str(screen)
