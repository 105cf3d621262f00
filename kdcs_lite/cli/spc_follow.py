"""`kdcs spc reconstruct --follow`."""

import time
import warnings
from contextlib import closing, suppress
from copy import copy
from typing import TYPE_CHECKING, Any

from ..errors import InputError, naming
from .common import Args, Parser, note
from .spc_options import layout_from
from .spc_outputs import wavelengths_from, write_images

if TYPE_CHECKING:
    from ..spc import Camera, Live, Model

LONGEST_WAIT = 1.0  # seconds between pictures, while readings come without a pause


def add_follow(parser: Parser) -> None:
    group = parser.add_argument_group("a live view")
    add = group.add_argument
    add(
        "--follow",
        action="store_true",
        help="keep --out up to date while a text file grows, or from standard input (-)",
    )
    add("--idle", type=float, metavar="SECONDS", help="end after so long with no new readings")


def follow(
    args: Args,
    camera: Camera | Model,
    settings: dict[str, Any],
    channels: int,
    white_is_one: bool,
) -> None:
    """Replace --out as readings arrive, until they end or Ctrl-C. `settings` go to `spc.Live`."""
    from .. import files, spc
    from ..files.growing import Unfinished
    from ..spc.layout import arriving_values

    if args.errors:
        raise InputError("--errors does not go with --follow")
    layout, preparing = layout_from(args)
    live = spc.Live(camera, layout, **settings | preparing)
    view = _View(args, live, white_is_one)
    text = {name: getattr(args, name) for name in ("column", "decimal", "header_lines", "idle")}
    arriving = files.follow(args.readings, gaps=args.skip_dropouts, width=live.length, **text)
    along_rows = layout.table in (None, "rows") and args.column is None and channels == 1
    with naming(args.readings), closing(arriving):
        with suppress(KeyboardInterrupt):
            for taken in arriving:
                if isinstance(taken, Unfinished):
                    if along_rows and (layout.table or taken.array.size < live.length):
                        view.live = copy(live)
                        view.live.add(taken.array.ravel())
                elif taken:
                    if not view.headings:
                        view.headings = taken.headings
                        note(f"{args.readings}: took {taken.description}, and follows")
                    live.add(values := arriving_values(taken.array, live.length, layout, channels))
                    view.live, along_rows = live, along_rows and values.ndim == 1
                if not taken or time.monotonic() > view.due:
                    view.update()
        view.update(final=True)
        if not view.written:
            raise InputError("it ended before there were readings for a picture")
    live = view.live
    more = f" and {live.progress:.0%} of another" * bool(live.progress)
    print(f"{view.written}, after {live.frames} whole frame(s){more}")


class _View:
    """The output file, and what has been said of it."""

    def __init__(self, args: Args, live: Live, white_is_one: bool) -> None:
        self.args, self.live, self.white_is_one = args, live, white_is_one
        self.written, self.due = "", time.monotonic() + LONGEST_WAIT
        self.headings: tuple[str, ...] = ()
        self.shown: Any = None
        self.nm: Any = None
        self.said: set[str] = set()

    def update(self, final: bool = False) -> None:
        with warnings.catch_warnings(record=True) as warned:
            picture = self.live.picture(final)
        lines = [f"warning: {warning.message}" for warning in warned]
        if picture is not None and picture is not self.shown:
            if not self.written:
                self.nm = wavelengths_from(self.args, self.headings, picture[0, 0].size)
            self.written = write_images(self.args, picture[None], self.white_is_one, self.nm)
        notes = picture.fit.notes if picture is not None and picture.fit else ()
        lines += [f"{self.args.readings}: {n}" for n in notes if final or "cover the" not in n]
        for line in lines:  # Until the end, each kind of remark is made once, whatever its numbers.
            kind = "".join(filter(str.isalpha, line))
            if (line if final else kind) not in self.said:
                self.said |= {kind, line}
                note(line)
        self.shown, self.due = picture, time.monotonic() + LONGEST_WAIT
