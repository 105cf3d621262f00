"""Reading users' files and writing results. Nothing here unpickles, and every write is atomic."""

from .archive import Archive, archive_kind, open_archive, save_archive, save_values
from .arrays import read_array, source_file, write_array
from .atomic import atomic_write
from .digests import digest
from .pictures import read_images, write_pictures
from .reports import write_table

__all__ = [
    "Archive",
    "archive_kind",
    "atomic_write",
    "digest",
    "open_archive",
    "read_array",
    "read_images",
    "save_archive",
    "save_values",
    "source_file",
    "write_array",
    "write_pictures",
    "write_table",
]
