"""The upper folders of one run's overlays: they begin as the start state, and end as all that the run wrote."""

import contextlib
import itertools
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tripup.sandbox.contents import Edit, copy_owner, have_same_content, is_folder, mode_of
from tripup.sandbox.hooks import fork_server

_OPAQUE = "user.overlay.opaque"  # marks a folder that hides the one below it


@dataclass(frozen=True)
class View:
    """The files that a run starts with: the real ones, except where `start` or `hidden` says otherwise."""

    roots: list[Path]  # that get an overlay
    folders: list[Path] = field(default_factory=list)  # below the roots, in which the agent must be able to write
    start: Mapping[str, str | None] = field(default_factory=dict)  # by path: where its content is, or None for nothing
    hidden: frozenset[str] = frozenset()  # paths that the run does not see

    def root_of(self, path: str) -> int | None:
        """Returns the index of the root that the path lies in, or None if it lies in none."""
        for index, root in enumerate(self.roots):
            if f"{path}/".startswith(f"{root}/"):
                return index
        return None

    def before(self, path: str) -> str | None:
        """Returns where to find what the path held when the run began, or None if it held nothing."""
        if path in self.start:
            source = self.start[path]
            if is_folder(source) and is_folder(path):
                return path
            return source
        if self.start and self._is_below_a_non_folder(path):
            return None
        parent = os.path.dirname(path)
        if mode_of(path) and os.path.realpath(parent) == parent:  # not through a link
            return path
        return None

    def _is_below_a_non_folder(self, path: str) -> bool:
        """Returns whether the start state has a file, or nothing, in place of one of the path's parents."""
        parents = map(str, Path(path).parents)
        return any(parent in self.start and not is_folder(self.start[parent]) for parent in parents)


class Layer:
    """One run's changes to the files, kept in an upper folder for each root of its view."""

    def __init__(self, folder: Path, view: View) -> None:
        self._folder = str(folder)
        self.view = view
        self._mounts = itertools.count()
        self._made: dict[str, int] = {}  # the folders that tripup made, and the permissions that it gave them
        os.mkdir(folder)
        existing = [known for known in view.folders if view.before(str(known))]  # the baseline may have made one
        for known in (*view.roots, *existing):
            self._make_folder(str(known))
        for path, source in sorted({**view.start, **dict.fromkeys(view.hidden)}.items()):
            self._seed(path, source)

    def overlays(self) -> list[list[str]]:
        """Returns the lower, upper and work folder of each mount, for one more process."""
        number = next(self._mounts)
        mounts = []
        for index, root in enumerate(self.view.roots):
            work = f"{self._folder}/work-{index}-{number}"  # the kernel refuses one that a volatile mount has used
            os.mkdir(work)
            mounts.append([str(root), f"{self._folder}/{index}", work])
        return mounts

    def upper(self, path: str) -> str | None:
        """Returns where a write to this path ends up, or None if no overlay covers it."""
        index = self.view.root_of(path)
        if index is None:
            return None
        return f"{self._folder}/{index}{path.removeprefix(str(self.view.roots[index]))}"

    def edits(self) -> list[Edit]:
        """Returns every path whose content differs from what it was at the start."""
        # A seeded path that is no longer in the layer has been deleted.
        after: dict[str, str | None] = {path: None for path in self.view.start if self.upper(path)}
        for index, root in enumerate(self.view.roots):
            after.update(self._walk(str(root), f"{self._folder}/{index}", hides_lower=False))
        edits = [Edit(path, self.view.before(path), source) for path, source in sorted(after.items())]
        return [edit for edit in edits if not (self._is_as_made(edit) or have_same_content(edit.before, edit.after))]

    def stamps(self) -> dict[str, tuple[int, int]]:
        """Returns the size and time of each file in the layer. It is cheap, and may be called while the agent runs."""
        found = {}
        for index, root in enumerate(self.view.roots):
            upper = f"{self._folder}/{index}"
            for folder, _, names in os.walk(upper):
                for name in names:
                    with contextlib.suppress(OSError):
                        status = os.lstat(f"{folder}/{name}")
                        found[f"{root}{folder.removeprefix(upper)}/{name}"] = status.st_size, status.st_mtime_ns
        return found

    def copy(self) -> "Layer":
        """Returns a layer that starts as this one has ended. It is removed with this one."""
        start = {**self.view.start, **{edit.path: edit.after for edit in self.edits()}}
        return Layer(Path(self._folder) / "copy", replace(self.view, start=start))

    def remove(self) -> None:
        """Deletes the layer's folders, and with them all that the run wrote."""
        fork_server.remove_tree(self._folder)

    def _is_as_made(self, edit: Edit) -> bool:
        """Returns whether the edit is only a folder that tripup made, with the permissions that it gave it."""
        return edit.path in self._made and self._made[edit.path] == mode_of(edit.after)

    def _walk(self, folder: str, upper: str, hides_lower: bool) -> Iterator[tuple[str, str | None]]:
        """Yields each path that an upper folder replaces, with where its content is, or None if it was deleted."""
        if not os.access(upper, os.R_OK | os.X_OK):
            os.chmod(upper, mode_of(upper) | stat.S_IRUSR | stat.S_IXUSR)
        names = set(os.listdir(upper))
        if hides_lower:
            yield from self._deleted_below(folder, spared=names)
        for name in names:
            path = f"{folder}/{name}"
            source = f"{upper}/{name}"
            if path in self.view.hidden:
                continue
            mode = mode_of(source)
            yield path, source if mode else None
            if stat.S_ISDIR(mode):
                yield from self._walk(path, source, hides_lower or _is_opaque(source))
            else:
                yield from self._deleted_below(path)

    def _deleted_below(self, folder: str, spared: set[str] | None = None) -> Iterator[tuple[str, None]]:
        """Yields all that lies below a real folder as deleted, except the names that are spared."""
        if not is_folder(folder) or self.view.before(folder) is None:
            return
        with contextlib.suppress(OSError):  # what tripup may not list, the agent could not delete
            for name in set(os.listdir(folder)) - (spared or set()):
                path = f"{folder}/{name}"
                if path not in self.view.hidden:
                    yield path, None
                    yield from self._deleted_below(path)

    def _make_folder(self, path: str) -> None:
        """Makes a folder and its parents in the layer, with the real ones' permissions.

        Without root the kernel cannot copy up a folder of another user's, so the way down is made beforehand.
        """
        upper = self.upper(path)
        if upper is None or path in self._made:
            return
        self._make_folder(os.path.dirname(path))
        os.mkdir(upper)
        if is_folder(path):
            os.chmod(upper, mode_of(path) | stat.S_IRWXU)
            copy_owner(path, upper)
        self._made[path] = mode_of(upper)

    def _seed(self, path: str, source: str | None) -> None:
        """Puts one path of the start state into the layer."""
        upper = self.upper(path)
        parent = os.path.dirname(path)
        if upper is None or path in self._made:
            return
        if source is None and not is_folder(self.view.before(parent)):
            return
        self._make_folder(parent)
        if source is None:
            os.mknod(upper, stat.S_IFCHR, 0)  # a whiteout: the overlay shows nothing here
        elif is_folder(source):
            self._make_folder(path)
        else:
            shutil.copy2(source, upper, follow_symlinks=False)


def _is_opaque(folder: str) -> bool:
    return _OPAQUE in os.listxattr(folder) and os.getxattr(folder, _OPAQUE) == b"y"
