"""Read a column of text as numbers, booleans or dates, if every cell is one."""

import contextlib
import re
import warnings

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

type Cells = pa.ChunkedArray

SAMPLE = 24
BOOLEAN, STORED = "true or false", "a workbook's own numbers"
CURRENCY = "$€£¥￥"
ASCII_FORMS = str.maketrans("０１２３４５６７８９−－．，＋\xa0\u2009\u202f’", "0123456789--.,+   '")
WITH_UNIT = re.compile(rf"(?!\d+$)[-+(]?[{CURRENCY}]?\d[\d.,\s]*(?:[^\d\s]{{1,6}})?")
MONTH = "(?i:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    r"(?:\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]?{MONTH}[- ]?\d{{2,4}}|{MONTH} \d\d?, \d{{4}})(?:[ T]\d\d?:.*)?"
)
UNGUESSED = ("%d/%m/%y", "%m/%d/%y", "%d-%b-%y", "%Y年%m月%d日")
# What stands before the digits, the digits, and what stands after them.
SPELLINGS = {
    mark: re.compile(
        rf"([-+({CURRENCY} ]*)"
        rf"((?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|(?=[{mark}]\d))(?:[{mark}]\d*)?"
        rf"(?:[eE][-+]?\d+)?|(?i:inf|infinity))(?!(?<=[.,])-)([-){CURRENCY} ]*)"
    )
    for mark, group in (".,", ",.")
}
SIGNS = {("", ""): "", ("+", ""): "", ("-", ""): "-"}
ACCOUNTING_SIGNS = SIGNS | {("(", ")"): "-", ("", "-"): "-"}


def first_cells(values: Cells) -> list[str]:
    return (values.drop_null() if values.null_count else values)[:SAMPLE].to_pylist()


def likely_forms(values: Cells, marks: list[str]) -> list[str]:
    """What the first cells suggest: `BOOLEAN`, some date formats, or else the decimal marks."""
    first = first_cells(values)
    if not first or not all(map(DATE.fullmatch, first)):
        return [BOOLEAN] if first and first[0].lower() in ("true", "false") else marks
    with warnings.catch_warnings(action="ignore"):  # that the day may come first
        guess = guess_datetime_format(first[0]) or "ISO8601"
    return ["ISO8601", guess, re.sub(r"^(%[dm])(.)(%[dm])", r"\3\2\1", guess), *UNGUESSED]


def read(values: Cells, forms: list[str]) -> dict[str, Cells]:
    """The column under each of the forms that fits every cell."""
    if forms[0] in SPELLINGS and (integers := _as_integers(values)):
        return dict.fromkeys(forms, integers)
    readers = {".": _as_numbers, ",": _as_numbers, STORED: _as_stored, BOOLEAN: _as_booleans}
    found = {}
    for form in forms:
        with contextlib.suppress(ValueError):
            found[form] = readers.get(form, _as_dates)(values, form)
    return found


def _as_booleans(values: Cells, form: str) -> Cells:
    if pc.any(pc.ascii_is_decimal(values)).as_py():  # Arrow would take 0 and 1 as well.
        raise ValueError(form)
    return values.cast(pa.bool_())


def _as_dates(values: Cells, form: str) -> Cells:
    distinct = pc.unique(values)
    times = pa.array(pd.to_datetime(cells := distinct.to_pandas(), format=form, utc=True))
    kind = pa.timestamp(times.type.unit) if cells.str.contains(":").any() else pa.date32()
    return pc.take(times.cast(kind), pc.index_in(values, distinct))


def _as_integers(values: Cells) -> Cells | None:
    # Arrow's parser alone would take codes such as 0x1F.
    whole = all(cell.lstrip("-").isdigit() for cell in first_cells(values))
    if whole and pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(values, "-"))).as_py():
        with contextlib.suppress(pa.ArrowInvalid):
            return values.cast(pa.int64())
    return None


def _as_numbers(values: Cells, mark: str) -> Cells:
    if not all(_respelt([*first_cells(values), "0" + mark], mark)):
        raise ValueError(mark)
    if mark == "." or not pc.any(pc.match_substring(values, ".")).as_py():
        with contextlib.suppress(pa.ArrowInvalid):
            return (values if mark == "." else pc.replace_substring(values, ",", ".")).cast("f8")
    distinct = pc.unique(values).drop_null()
    plain = pc.take(_respelt(distinct.to_pylist(), mark), pc.index_in(values, distinct))
    return _as_integers(plain) or plain.cast(pa.float64())


def _as_stored(values: Cells, form: str) -> Cells:
    if pc.any(pc.match_substring(values, ",")).as_py():  # It may be a decimal comma.
        raise ValueError(form)
    return _as_numbers(values, ".")


def _respelt(cells: list[str], mark: str) -> list[str]:
    """Respell numbers as people write them. A cell that is not a number gives ""."""
    text = "".join(cells)
    # Without marks to show amounts, "(1)" and "2-" may as well be codes or grades.
    signs = ACCOUNTING_SIGNS if "." in text or "," in text else SIGNS
    currency = next((each for each in CURRENCY if each in text), "")
    respell = str.maketrans(mark, ".", " '" + ".,".replace(mark, ""))
    plain = []
    for cell in cells:
        parts = SPELLINGS[mark].fullmatch(cell if cell.isascii() else cell.translate(ASCII_FORMS))
        sign = parts and signs.get((parts[1].strip(currency + " "), parts[3].strip(currency + " ")))
        plain.append(sign + parts[2].translate(respell) if parts and sign is not None else "")
    return plain
