"""What a client does with its input: SQL goes to the session, and the client's own commands are followed."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable

from weave_airflow.observe.files import note_path
from weave_airflow.observe.record import UNNAMED_FILE
from weave_airflow.observe.session import Session
from weave_airflow.observe.shell.script import NotFollowedError
from weave_airflow.observe.statements import masked
from weave_airflow.observe.values import UNKNOWN, Call
from weave_airflow.sql.dialect import BACKSLASH_STRINGS, STANDARD_STRINGS

Read = Callable[[str], str | None]
_MOST_INCLUDES = 200
_FLAGS = re.IGNORECASE | re.MULTILINE
# Where a value stands, it names no table.
_VALUES = re.compile(rf"(?:[=<>+*/-]|\bLIMIT)\s*{UNKNOWN}|\bVALUES\s*\([^;]*", re.IGNORECASE)
_COPIED_ROWS = re.compile(r"(\bFROM\s+STDIN\b[^\n]*\n).*?(?:^\\\.$|\Z)", _FLAGS | re.DOTALL)
_COPY = re.compile(r"(?P<what>\(.*\)|[^(]+?(?:\([^()]*\))?)\s*\b(?P<way>FROM|TO)\s+(?P<file>'[^']*'|\S+).*", _FLAGS)
_VARIABLE = re.compile(r"""'[^']*'|(?<![:\w]):(?:(?P<bare>[A-Za-z_]\w*)|'(?P<string>\w+)'|"(?P<name>\w+)")""")


class Input:
    # Finds a command of the client's own, and those of them that change no table.
    own: str
    harmless: re.Pattern[str]
    # One may stand in the middle of a statement.
    cuts_in = False

    def __init__(self, call: Call, session: Session, read: Read) -> None:
        self.call, self.session, self._read = call, session, read
        self.folder = call.cwd
        self.has_quit = False
        self._includes = 0

    def include(self, name: str) -> None:
        self._includes += 1
        outer, path = self.folder, self.call.path(name)
        self.folder = os.path.dirname(path)  # noqa: PTH120
        self.feed(self._read(path) if self._includes <= _MOST_INCLUDES else None)
        self.folder = outer

    def feed(self, text: str | None) -> None:
        if text is None:
            raise NotFollowedError(f'it gives "{self.call.program}" SQL that Weave could not read')
        text = self.without_data(text.replace("\r\n", "\n"))
        strings = BACKSLASH_STRINGS if self.session.manners.backslashes else STANDARD_STRINGS
        scanner = re.compile(f"(?P<own>{self.own})|{strings.pattern}", _FLAGS | re.DOTALL)
        start = place = 0
        while not self.has_quit and (found := scanner.search(text, place)):
            place = found.end()
            if found["own"] and (self.cuts_in or self._masked(text[start : found.start()]).rstrip()[-1:] in ("", ";")):
                self.send(text[start : found.start()])
                start = place = text.find("\n", found.start()) + 1 or len(text)
                name, _, rest = text[found.start() : place].strip().replace("\t", " ").partition(" ")
                self.obey(name, rest.strip())
        if not self.has_quit:
            self.send(text[start:])

    def without_data(self, text: str) -> str:
        return text

    def saves(self, name: str) -> None:
        if UNKNOWN in name or name.startswith("|"):
            self.session.record.suspect(UNNAMED_FILE)
        else:
            note_path(self.session.record, self.call.path(name), is_written=True)

    def send(self, sql: str, *, one_by_one: bool = True) -> None:
        if UNKNOWN in sql and UNKNOWN in _VALUES.sub("", self._masked(sql)):
            raise NotFollowedError(f'some of the SQL that it gives "{self.call.program}" is known only as it runs')
        self.session.hear(sql.replace(UNKNOWN, "0"), one_by_one=one_by_one)

    def obey(self, name: str, rest: str) -> None:
        if name.lower().rstrip(";") in (r"\q", ".quit", ".exit", ".q", "quit", "exit"):
            self.has_quit = True
        elif name in (r"\o", r"\out", ".output", ".once") and rest not in ("", "stdout", "/dev/null"):
            self.saves(rest.strip("'\""))
        elif not self.harmless.fullmatch(name):
            raise NotFollowedError(f'it gives "{self.call.program}" the command {name[:30]}, which Weave cannot follow')

    def _masked(self, text: str) -> str:
        return masked(text, backslashes=self.session.manners.backslashes)


class PsqlInput(Input):
    cuts_in = True
    own = r"\\[a-z!;]"
    harmless = re.compile(
        r"\\(?:[aCfHtTxz]|[dl]\w*\+?|q?echo|warn|timing|pset|o|out|encoding|conninfo|unset|(?:un)?restrict)"
    )

    def __init__(self, call: Call, session: Session, read: Read, variables: dict[str, str]) -> None:
        super().__init__(call, session, read)
        self._variables = variables

    def command(self, text: str) -> None:
        """What -c gives goes to the server whole, as one transaction."""
        if text.lstrip().startswith("\\"):
            self.feed(text.replace("\n", " "))
        else:
            super().send(text, one_by_one=False)
            if not self.session.is_explicit:
                self.session.commit()

    def without_data(self, text: str) -> str:
        return _COPIED_ROWS.sub(r"\1", text)

    def send(self, sql: str, *, one_by_one: bool = True) -> None:
        if sql.strip() and self._variables.get("AUTOCOMMIT", "on").lower() in ("off", "0", "false"):
            raise NotFollowedError('it turns AUTOCOMMIT off in "psql", which Weave cannot follow')
        super().send(self._filled(sql))

    def obey(self, name: str, rest: str) -> None:
        if name.lower() == r"\copy" and (found := _COPY.fullmatch(rest)):
            is_out, file = found["way"].upper() == "TO", found["file"].strip("';")
            if is_out and not re.fullmatch(r"p?stdout", file, _FLAGS):
                self.saves("|" if file.lower() == "program" else file)
            else:
                note_path(self.session.record, self.call.path(file), is_written=False)
            self.send(f"COPY {found['what']} {'TO STDOUT' if is_out else 'FROM STDIN'}")
        elif name in (r"\g", r"\gx") and rest and not rest.startswith("("):
            self.saves(rest.strip("'"))
        elif name in (r"\i", r"\include", r"\ir", r"\include_relative"):
            self.include(os.path.join(self.folder if "r" in name else "", self._filled(rest).strip("'")))  # noqa: PTH118
        elif name == r"\set" and rest:
            variable, *value = shlex.split(self._filled(rest))
            self._variables[variable] = UNKNOWN if "`" in rest else "".join(value)
        elif name not in (r"\g", r"\gx", r"\gset", r"\;"):
            super().obey(name, rest)

    def _filled(self, sql: str) -> str:
        def value(found: re.Match[str]) -> str:
            if not found.lastgroup:
                return found[0]
            text = self._variables.get(found[found.lastgroup], UNKNOWN)
            quote = {"bare": "", "string": "'", "name": '"'}[found.lastgroup]
            return quote + text.replace(quote, quote * 2) + quote

        return _VARIABLE.sub(value, sql)


class MySqlInput(Input):
    own = r"\b(?:source|system|connect|quit|exit)\b|^use[ \t]+[^;\s]+$|\\[.!ru] "
    harmless = re.compile(r"(?!)")

    def send(self, sql: str, *, one_by_one: bool = True) -> None:
        if re.search(r"\bautocommit\s*=\s*(0|off)", sql, _FLAGS):
            raise NotFollowedError(f'it turns autocommit off in "{self.call.program}", which Weave cannot follow')
        super().send(sql.replace(r"\G", ";"))

    def obey(self, name: str, rest: str) -> None:
        if name.lower() in ("source", "\\."):
            self.include(rest.rstrip("; "))
        elif name.lower() in ("use", r"\u"):
            self.send(f"USE {rest}")
        else:
            super().obey(name, rest)


class SqliteInput(Input):
    own = r"^\.[a-z]"
    harmless = re.compile(
        r"\.(?:bail|changes|databases|dump|echo|headers?|indexes|max\w+|mode|nullvalue|once|output|print|schema|separator"
        r"|show|stats|tables|timeout|timer|width)"
    )

    def obey(self, name: str, rest: str) -> None:
        if name == ".read":
            self.include(shlex.split(rest)[0])
        elif name == ".import":
            *_, file, table = (word for word in shlex.split(rest) if not word.startswith("-") and not word.isdecimal())
            note_path(self.session.record, self.call.path(file), is_written=False)
            self.send(f'INSERT INTO "{table}" VALUES (NULL)')
        else:
            super().obey(name, rest)
