"""The options of reading, checked once."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bayeslin.errors import OptionError, require_choice


@dataclass
class Options:
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    text: Sequence[str] = ()
    header: bool = True
    expected: Sequence[str] = ()  # columns that the file may have in another letter case
    # For each column that a model uses as labels, how the files so far have spelt each number.
    labels: Mapping[str, dict[float, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.text = [self.text] if isinstance(self.text, str) else list(self.text or ())
        named = {"tab": "\t", r"\t": "\t", "space": " "}
        mark = self.separator = named.get(str(self.separator), self.separator)
        if mark is not None and not re.fullmatch(r"[\x01-\t -!#-~]", str(mark)):
            raise OptionError(f"separator={mark!r} is not one character, 'tab' or 'space'.")
        if self.decimal is not None:
            require_choice("decimal", self.decimal, ".,")
        if (row := self.header_row) is not None and not (isinstance(row, int) and row >= 1):
            raise OptionError(f"header_row={row!r} is not valid. The first line is 1.")
        if not isinstance(self.header, bool) or (row and not self.header):
            raise OptionError("Pass header=False (--no-header) alone, or a line as header_row.")
        try:
            "a".encode(self.encoding)  # Unlike the look-up, this refuses codecs not for text.
        except LookupError:
            raise OptionError(f"encoding={self.encoding!r} is not a name like 'gbk'.") from None
