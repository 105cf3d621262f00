"""Reading users' files and writing results. Nothing here unpickles, and every write is atomic."""

from .archive import Archive, archive_kind, open_archive, save_archive, save_values
from .arrays import Selection, contents, read, read_array, source_file, write_array
from .atomic import atomic_write
from .cubes import colour_view, wavelengths_in
from .digests import digest
from .growing import follow
from .picture_outputs import write_pictures
from .pictures import read_images, read_scenes
from .reports import write_table
from .tables import Table
from .variables import Variable

__all__ = [
    "Archive",
    "Selection",
    "Table",
    "Variable",
    "archive_kind",
    "atomic_write",
    "colour_view",
    "contents",
    "digest",
    "follow",
    "open_archive",
    "read",
    "read_array",
    "read_images",
    "read_scenes",
    "save_archive",
    "save_values",
    "source_file",
    "wavelengths_in",
    "write_array",
    "write_pictures",
    "write_table",
]
