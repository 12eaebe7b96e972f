"""The lines of a table, and the cells in them."""

import csv
import re
from collections.abc import Iterator
from typing import TextIO, TypeAlias

from nearfield.io._limits import MAX_HEADER_BYTES

Line: TypeAlias = tuple[int, str]  # Its number and its text.

BLANKS = ' \t\n,;|"'
MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-"}
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.ASCII)

_COMMENT = re.compile(r"\s*(//|#(?!N/A|DIV/0!|NAME\?|[A-Z]+!))")  # But no spreadsheet's error.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def lines_of(text: TextIO) -> Iterator[Line]:
    """From the start of the file, without its byte order mark."""
    text.seek(0)
    for number, line in enumerate(iter(lambda: text.readline(MAX_HEADER_BYTES + 1), ""), 1):
        yield number, line.removeprefix("\ufeff") if number == 1 else line


def blocks_of(text: TextIO, first: Line, size: int) -> Iterator[str]:
    """Whole lines from the `first` on, of about `size` characters, without the last line end."""
    for number, _ in lines_of(text):
        if number == first[0]:
            break
    block = first[1] + text.read(size)
    while block:
        if len(rest := text.readline(MAX_HEADER_BYTES + 1)) > MAX_HEADER_BYTES:
            raise ValueError(f"a line goes on past the limit of {MAX_HEADER_BYTES >> 20} MiB")
        yield (block + rest).removesuffix("\n")
        block = text.read(size)


def cells_of(line: Line, separator: str | None) -> list[str]:
    number, text = line
    if '"' not in text:
        return text.split() if separator is None else list(map(str.strip, text.split(separator)))
    text = text.rstrip("\n") if separator else text.strip().replace("\t", " ")
    try:
        cells = next(csv.reader([f"{text}\n"], delimiter=separator or " ", skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"line {number}: {error}") from error
    if cells[-1].endswith("\n") and any(map(NUMBER.fullmatch, cells)):
        raise ValueError(f"line {number}: a quote is not closed, and no cell may hold a line break")
    return [cell.strip() for cell in cells]


def filled(cells: list[str]) -> list[str]:
    """Without the empty cells at the end, which spreadsheets add."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def is_skipped(text: str) -> bool:
    """An empty row or a comment."""
    return not text.strip(BLANKS) or bool(_COMMENT.match(text))


def as_count(text: str) -> int | None:
    word = text.strip(BLANKS)
    return int(word) if word.isascii() and word.isdecimal() and len(word) < 20 else None


def quoted(line: Line) -> str:
    text = line[1].strip()
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def escaped(word: str) -> str:
    """A spreadsheet would run what starts like a formula, unless an apostrophe comes first."""
    return f"'{word}" if _FORMULA.match(word) else word


def unescaped(word: str) -> str:
    return word[1:] if word.startswith("'") and _FORMULA.match(word) else word


def check_is_decoded(line: Line) -> None:
    """For the text that is kept. A title or a comment may be in any encoding."""
    if not line[1].isascii() and re.search("[\udc80-\udcff]", line[1]):
        raise undecodable(f"line {line[0]}")


def undecodable(subject: str) -> ValueError:
    return ValueError(
        f"{subject} is not UTF-8 text, or not in the encoding that was given; "
        "name it with encoding= or --encoding, such as cp1252 or utf-16"
    )
