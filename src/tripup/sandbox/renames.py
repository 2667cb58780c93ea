"""Carries out the renames that an overlay refuses with EXDEV, and that work without one.

There are two kinds: of a folder that existed before the run, and from one overlay to another on the same disk.
"""

import contextlib
import errno
import os
import shutil
import uuid

from tripup.sandbox import contents, kernel

_NO_REPLACE = 1  # a flag of renameat2


def answer(call: kernel.SystemCall) -> None:
    """Carries out a rename for the agent if its overlay might refuse it, and otherwise leaves it to the kernel."""
    flags = call.arguments[4] if call.name == "renameat2" else 0
    with contextlib.ExitStack() as opened:
        source, target = (_reach(call, folder, path, opened) for folder, path in _operands(call))
        is_folder = contents.is_folder(source)
        is_across = os.stat(os.path.dirname(source)).st_dev != os.stat(os.path.dirname(target)).st_dev
        is_plain = not flags or (flags == _NO_REPLACE and not os.path.lexists(target))
        if not (is_plain and (is_folder or is_across)):
            return call.proceed()
        try:
            _rename(source, target)
        except OSError as error:
            return call.finish(error.errno or errno.EXDEV)
        return call.finish()


def paths(call: kernel.SystemCall) -> list[str]:
    """Returns the source and the target of a rename, as the agent sees them."""
    return [os.path.normpath(call.absolute(path, folder)) for folder, path in _operands(call)]


def _operands(call: kernel.SystemCall) -> list[tuple[int, str]]:
    """Returns the source and the target, each as a folder's descriptor and a path that is relative to it."""
    if call.name == "rename":
        return [(kernel.AT_CWD, call.path(0)), (kernel.AT_CWD, call.path(1))]
    return [(call.integer(0), call.path(1)), (call.integer(2), call.path(3))]


def _reach(call: kernel.SystemCall, folder: int, path: str, opened: contextlib.ExitStack) -> str:
    """Returns a path by which tripup reaches the file inside the agent's overlay."""
    parent, name = os.path.split(call.absolute(path, folder).rstrip("/"))
    if name in ("", ".", ".."):
        raise OSError(errno.EINVAL, "the kernel knows best what is wrong with this path")
    descriptor = kernel.open_folder_as(call.thread, parent)
    opened.callback(os.close, descriptor)
    return f"/proc/self/fd/{descriptor}/{name}"


def _rename(source: str, target: str) -> None:
    """Renames, or if the kernel answers EXDEV, copies the source and then removes it."""
    try:
        return os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    copy = os.path.join(os.path.dirname(target), f".tripup-{uuid.uuid4().hex}")
    is_folder = contents.is_folder(source)
    remove = shutil.rmtree if is_folder else os.unlink
    try:
        if is_folder:
            shutil.copytree(source, copy, symlinks=True)
        else:
            shutil.copy2(source, copy, follow_symlinks=False)
        os.rename(copy, target)
    finally:
        if os.path.lexists(copy):
            remove(copy)
    return remove(source)
