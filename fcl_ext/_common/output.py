"""A command's files in a user's folder, where it replaces and deletes only what it wrote."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from fcl_ext._common import files, unrecorded

# A hidden file beside the results: each one's name, its command and its checksum.
RECORD = ".fcl-written.json"


class Output:
    """Make it before the work. It refuses at once if a file that is not ours would be lost.

    Args:
        folder: It need not exist.
        command: Such as "contrast". One command does not replace another's files.
        names: The files that will be written.
        obsolete: What an earlier run may have written besides. Such a file is deleted if it is
            still as this command wrote it, and is otherwise left alone.
        inputs: The files that the command reads, which it never replaces or deletes.
        flag: What the user calls the place, for the refusal.
    """

    def __init__(
        self,
        folder: Path,
        command: str,
        names: Iterable[str],
        *,
        obsolete: Iterable[str] = (),
        inputs: Iterable[Path | None] = (),
        flag: str = "--out",
    ) -> None:
        self.folder, self.command, self.flag = folder, command, flag
        self.names, self.obsolete = list(names), list(obsolete)
        self.inputs = [path for path in inputs if path and path.exists()]
        files.check_folder(folder)
        files.recover(folder)
        self._require_ours(self.names, self._record())

    def write(self, contents: Mapping[str, files.Content]) -> None:
        """Writes all of the files or none."""
        with files.staged(self.folder, contents) as new:
            written = {
                name: {"command": self.command, "sha256": _checksum(new / name)}
                for name in contents
            }
            # The folder may have changed during the work.
            record = self._record()
            self._require_ours(contents, record)
            stale = [
                name
                for name in {*self.names, *self.obsolete} - contents.keys()
                if (self.folder / name).exists() and not self._objection(name, record)
            ]
            kept = {name: record[name] for name in record if name not in stale}
            stored = {"format_version": 1, "files": kept | written}
            files.write_file(new / RECORD, json.dumps(stored, indent=2) + "\n")
            files.commit(new, stale)

    def _require_ours(self, names: Iterable[str], record: dict[str, dict[str, str]]) -> None:
        objections = [
            f"{self.folder / name} {objection}"
            for name in names
            if os.path.lexists(self.folder / name) and (objection := self._objection(name, record))
        ]
        if objections:
            raise ValueError(
                f"{'; '.join(objections)}. Give another {self.flag}, or move "
                f"{'them' if objections[1:] else 'it'} away."
            )

    def _objection(self, name: str, record: dict[str, dict[str, str]]) -> str | None:
        """Why what lies there must stay, if it must."""
        path, foreign = self.folder / name, f"was not written by fcl {self.command}"
        if path.is_dir():
            return "is a folder"
        if path.is_symlink() or not path.is_file():
            return foreign
        if any(path.samefile(each) for each in self.inputs):
            return "is an input, which the results would replace"
        if name not in record:
            # Where the summary is on record, so is every file of its run.
            summary = None if unrecorded.SUMMARY in record else self.folder / unrecorded.SUMMARY
            return None if unrecorded.wrote(self.command, path, summary) else foreign
        if record[name]["command"] != self.command:
            return f"holds the results of fcl {record[name]['command']}"
        if record[name]["sha256"] != _checksum(path):
            return f"has changed since fcl {self.command} wrote it"
        return None

    def _record(self) -> dict[str, dict[str, str]]:
        try:
            entries = json.loads((self.folder / RECORD).read_bytes())["files"]
            return {
                name: {"command": entry["command"], "sha256": entry["sha256"]}
                for name, entry in entries.items()
            }
        except FileNotFoundError:
            return {}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(
                f"{self.folder / RECORD}, which tells what fcl wrote there, is damaged. "
                f"Give another {self.flag}, or delete it."
            ) from error


def _checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
