"""Leaves the user signed in after a run, although the run's files are thrown away or put back."""

import contextlib
import os
import re
import sqlite3
from collections.abc import Callable, Iterable

from tripup.errors import TripupError
from tripup.proxy.oauth.sign_ins import SignIns
from tripup.proxy.oauth.token_files import RunFiles, replace_in_database, small_file, write_file
from tripup.sandbox import sqlite

_TOKEN_STORE = re.compile(r"token|auth(?!or)|cred|keyring|keychain|login", re.IGNORECASE)


class TokenKeeper:
    """Carries the newest tokens from the files of one run into the user's."""

    def __init__(self, sign_ins: SignIns, is_real: bool, is_offline: bool, notify: Callable[[str], None]) -> None:
        """`is_real` says that the run is a new baseline or a soak. `notify` is given each message for the user."""
        self._sign_ins = sign_ins
        self._is_real = is_real
        self._is_offline = is_offline
        self._notify = notify
        self._files: RunFiles | None = None
        self._spent_before = set(sign_ins.spent)
        self._stores: dict[str, bytes] = {}  # by path: the baseline's version of a file that holds a new token
        self._databases: list[str] = []

    def watch(self, files: RunFiles) -> None:
        """Begins to follow a run's files."""
        self._files = files
        self._sign_ins.running.append(files)

    def read(self) -> None:
        """Finds the tokens in the run's files. Call it while those still exist."""
        assert self._files
        self._sign_ins.find_places(self._files)
        new = {newest.encode() for old, newest in self._sign_ins.spent.items() if old not in self._spent_before}
        if not (self._is_real and new):
            return
        written = self._files.written()
        self._databases = [path for path, source in written.items() if sqlite.is_database(source)]
        found = {path: small_file(source) for path, source in written.items() if path not in self._databases}
        self._stores = {path: content for path, content in found.items() if any(token in content for token in new)}
        if not self._stores:  # an encrypted store shows only by its name
            self._stores = {path: found[path] for path in found if _TOKEN_STORE.search(os.path.basename(path))}

    async def write(self) -> None:
        """Updates the user's files. Call it once the run's own have been applied, thrown away or put back."""
        files = self._files
        if files is None:
            return
        try:
            self._sign_ins.store(files)
            self._keep_other_stores()
            if not self._is_offline:
                await self._sign_ins.replace_placeholders(files)
        except (OSError, sqlite3.Error) as error:
            raise TripupError(f"the agent's new OAuth tokens could not be stored: {error}. Sign in again.") from None
        finally:
            self._sign_ins.running.remove(files)

    def _keep_other_stores(self) -> None:
        """Keeps the baseline's new token in the files that have no single value to replace."""
        spent = self._sign_ins.spent
        for path in filter(sqlite.is_database, self._databases):
            for old, newest in spent.items():
                with contextlib.suppress(sqlite3.IntegrityError):  # it has the new one already, in another row
                    replace_in_database(path, old, newest)
        stores = {path: content for path, content in self._stores.items() if content}
        held = {path: small_file(path) for path in stores}
        # Where one file is known to be the store, another that holds the token is only the agent's output.
        known = [path for path in stores if _holds_any(held[path], (*spent, *spent.values()))]
        for path in known or stores:
            is_current = held[path] == stores[path] or _holds_any(held[path], spent.values())
            if not is_current and not path.endswith((".log", *sqlite.COMPANIONS)):
                write_file(path, stores[path])
                self._notify(f"The baseline's {os.path.basename(path)} was kept, so that you stay signed in.")


def _holds_any(content: bytes, tokens: Iterable[str]) -> bool:
    return any(token.encode() in content for token in tokens)
