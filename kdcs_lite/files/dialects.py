"""The separator and the decimal mark of a table: those under which most digits form numbers."""

import re

from ..errors import AmbiguityError, option
from .cells import Dialect

SEPARATORS = ";|\t, "  # in order of preference, where they give the same numbers
_WORDLESS = re.compile(r"(?:[\W\d]|(?<=[\d.])[eEij]|nan|inf)+", re.IGNORECASE)


def find_dialect(lines: list[str], decimal: str | None, separators: str = SEPARATORS) -> Dialect:
    """The dialect of sample lines, or a question where two give different numbers."""
    # A long line is cut, but not within a number.
    lines = [line if len(line) < 400 else line[:400].rstrip("0123456789.eE+-") for line in lines]
    lines = [line for line in lines if not line.lstrip().startswith(("# ", "%"))] or lines
    with_digits = [line for line in lines if _digits(line)]
    # Titles and remarks have no say if enough lines hold nothing but numbers.
    bare = [line for line in with_digits if _WORDLESS.fullmatch(line)]
    labelled = 4 * _digits("".join(bare)) < _digits("".join(with_digits[-len(bare) - 20 :]))
    judged = with_digits if labelled else bare
    first = lines.index(judged[0]) if judged else 0
    above = lines[first - 1] if first else ""
    judged = judged[:: len(judged) // 60 + 1]

    def numbers(dialect: Dialect, lines: list[str]) -> list[list[str]]:
        return [[c for c in dialect.split(line) if dialect.number(c) is not None] for line in lines]

    present = [s for s in separators[:-1] if any(s in line for line in with_digits)]
    marks = [decimal] if decimal else ["point", "comma"]
    dialects = [Dialect(s, mark) for s in (*present, separators[-1]) for mark in marks]
    found = {dialect: numbers(dialect, judged) for dialect in dialects}
    score = {d: _digits("".join(map("".join, cells))) for d, cells in found.items()}
    if labelled:  # Blanks part a label's words, so they yield to a separator that gives numbers.
        for d in dialects[: -len(marks)]:
            useful = sum(
                bool(c) and d.separator in s for c, s in zip(found[d], judged, strict=True)
            )
            if 2 * useful > len(judged):
                score[Dialect(" ", "point")] = -1
                blank = Dialect(" ", "comma")
                rival = d.separator == "," and any("," in "".join(c) for c in found.get(blank, ()))
                score[blank] = max(score[d], score[blank]) if rival else -1
                score[d] = max(score[d], score[blank])
    tied = [dialect for dialect in dialects if score[dialect] == max(score.values())]

    def preference(dialect: Dialect) -> tuple[bool, int]:
        """A separator among the numbers comes first; else the one that parts them from remarks."""
        if any(dialect.separator in line for line in judged):
            return dialect.separator == " ", 0
        return True, -_digits("".join(map("".join, numbers(dialect, with_digits[:60]))))

    readings: dict[str, Dialect] = {}
    for dialect in sorted(tied, key=preference):
        readings.setdefault(str([[*map(dialect.number, c)] for c in found[dialect]]), dialect)
    return _settle([*readings.values()], judged, above, decimal)


def _digits(text: str) -> int:
    return len(text) - len(re.sub(r"\d+", "", text))


def _settle(rivals: list[Dialect], lines: list[str], above: str, decimal: str | None) -> Dialect:
    """One of several dialects that all explain the lines, but with different numbers."""
    body = "\n".join(lines)
    ask = f"pass {option('decimal', 'comma')} or {option('decimal', 'point')}"
    split = [d for d in rivals if d.separator == "," and '"' not in body]
    joined = [d for d in rivals if d not in split]
    if split and joined:  # Is 12,34 one number or two?
        counts = {line.strip(",").count(",") for line in lines}
        headed = counts == {above.strip(",").count(",")} and not re.search(r"\d,\d", above)
        padded = re.search(r",0\d|,\d\d+[eE]", body)
        many = "." not in body and re.search(r"(?:\d{3}|,\d+),\d+,", body)  # more than millions
        if decimal == "comma" or len(counts) > 1:
            rivals = joined
        elif decimal == "point" or many or (headed and not (padded and ", " in above)):
            rivals = split
        elif padded and "." not in body:
            rivals = joined
        else:
            raise AmbiguityError(f"{lines[0][:40].strip()} may be one number or two: {ask}")
    rivals = [d for d in rivals if d.separator == rivals[0].separator]
    if len(rivals) > 1:  # Is 1,234 or 1.234 about one, or about a thousand?
        cells = [c for line in lines for c in rivals[0].split(line) if rivals[0].number(c)]
        marked = [cell for cell in cells if re.search("[.,]", cell)]
        among_counts = rivals[0].separator == ";" and len(marked) < len(cells)
        if marked and ("," in marked[0] or among_counts):
            raise AmbiguityError(f"{marked[0]} may have decimals or thousands: {ask}")
    return rivals[0]
