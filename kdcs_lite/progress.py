"""Progress bars, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def share_bar(label: str, done: float, visible: bool) -> Iterator[Callable[..., None]]:
    """A bar with the time left. It yields `show(share done, note)`."""
    with tqdm(
        desc=label,
        total=1.0,
        initial=min(done, 1.0),
        disable=not visible,
        bar_format="{desc} {percentage:3.0f}%|{bar:20}| {elapsed}, {remaining} left{postfix}",
        mininterval=0.2 if sys.stderr.isatty() else 10,  # A log gets few lines.
        miniters=0,
        delay=0.5,
    ) as bar:

        def show(share: float, note: str = "") -> None:
            bar.set_postfix_str(note, refresh=False)
            bar.update(min(share, 1.0) - bar.n)

        yield show
