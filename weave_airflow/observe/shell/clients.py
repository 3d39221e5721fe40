"""The command-line clients: where each connects, and the SQL that it is given."""

from __future__ import annotations

import configparser
import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from urllib.parse import parse_qsl, unquote, urlsplit

from weave_airflow.observe.drivers.mysql import place_of
from weave_airflow.observe.drivers.postgres import kept_parameters
from weave_airflow.observe.record import Record
from weave_airflow.observe.session import Session
from weave_airflow.observe.shell.inputs import Input, MySqlInput, PsqlInput, Read, SqliteInput
from weave_airflow.observe.shell.script import NotFollowedError
from weave_airflow.observe.values import MEMORY, UNKNOWN, Call, Place

# The options that take a value, by their short names where they have one.
_PSQL = {"c": "command", "d": "dbname", "f": "file", "h": "host", "p": "port", "U": "username", "v": "set"}
_PSQL |= {
    "o": "output",
    "L": "log-file",
    "F": "field-separator",
    "R": "record-separator",
    "P": "pset",
    "T": "table-attr",
}
_PSQL |= {"variable": "variable"}
_PSQL_VARIABLES = {"PGDATABASE": "dbname", "PGCHANNELBINDING": "channel_binding", "PGREQUIREAUTH": "require_auth"}
_MYSQL = {"e": "execute", "D": "database", "h": "host", "P": "port", "u": "user", "S": "unix_socket"}
_MYSQL |= {name: name for name in ("socket", "protocol", "default-character-set", "connect-timeout", "init-command")}
_SQLITE = ("c", "s", "f", "cmd", "init", "separator", "newline", "nullvalue", "vfs", "mmap", "storage-version")


def follow_client(call: Call, record: Record, read: Read) -> None:
    if {"--version", "-version", "--help", "-help", "-V"} & set(call.words):
        return
    clients: dict[str, Callable[[Call, Record, Read], Input]] = {"psql": _psql, "mysql": _mysql, "mariadb": _mysql}
    # What it has not committed as it ends is lost.
    clients.get(call.program, _embedded)(call, record, read).session.roll_back()


def _session(call: Call, record: Record, place: Place) -> Session:
    if UNKNOWN in f"{place.host}{place.database}":
        raise NotFollowedError(f'the database that it gives "{call.program}" is known only as it runs')
    return Session(record, place, call.cwd)


def _options(words: Sequence[str], valued: dict[str, str], attached: Collection[str] = ()) -> Iterator[tuple[str, str]]:
    """As getopt reads them, with "" for an operand. One of `attached` takes a value only in the same word."""
    left = list(words)
    while left:
        word = left.pop(0)
        if word.startswith("--"):
            name, is_given, value = word[2:].partition("=")
            yield name, value if is_given or name not in valued.values() or not left else left.pop(0)
        elif word.startswith("-") and word != "-":
            for place, letter in enumerate(word[1:], 2):
                if letter in valued or letter in attached:
                    yield valued.get(letter, letter), word[place:] or (left.pop(0) if left and letter in valued else "")
                    break
                yield letter, ""
        else:
            yield "", word


def _psql(call: Call, record: Record, read: Read) -> Input:
    options = list(_options(call.words[1:], _PSQL))
    named = dict(options)
    given = {_PSQL_VARIABLES.get(name, name[2:].lower()): value for name, value in call.env.items() if name[:2] == "PG"}
    operands = [value for name, value in options if not name]
    database = named.get("dbname") or (operands.pop(0) if operands else "")
    user = named.get("username") or next(iter(operands), None)
    given |= {
        key: value for key, value in (("host", named.get("host")), ("port", named.get("port")), ("user", user)) if value
    }
    given |= _conninfo(database)
    if "service" in given or not given.get("port", "0").isdecimal() or "," in given.get("host", ""):
        raise NotFollowedError('the database that it gives "psql" is a service, or is not one server')
    where = (given.get("host", ""), int(given.get("port") or 5432), given.get("dbname") or given.get("user"))
    place = Place("postgres", *where, given.get("user"), given.get("password"), kept_parameters(given))
    variables = dict(value.partition("=")[::2] for name, value in options if name in ("set", "variable"))
    client = PsqlInput(call, _session(call, record, place), read, variables)
    if named.get("output", "/dev/null") != "/dev/null":
        client.saves(named["output"])
    is_one_transaction = "1" in named or "single-transaction" in named
    client.send("BEGIN" if is_one_transaction else "")
    steps = [(name, value) for name, value in options if name in ("command", "file")]
    for name, value in steps or ([] if "l" in named or "list" in named else [("file", "-")]):
        if name == "command":
            client.command(value)
        else:
            client.feed(call.stdin) if value == "-" else client.include(value)
    client.send("COMMIT" if is_one_transaction else "")
    return client


def _conninfo(text: str) -> dict[str, str]:
    if re.match(r"postgres(ql)?://", text):
        url = urlsplit(text)
        # Not `url.hostname`, which would lower the case of a socket's folder.
        host, port, *_ = *re.split(r":(?=[^:\]]*$)", url.netloc.rpartition("@")[2]), ""
        parts = {
            "host": host.strip("[]"),
            "port": port,
            "user": url.username,
            "password": url.password,
            "dbname": url.path[1:],
        }
        return {key: unquote(value) for key, value in parts.items() if value} | dict(parse_qsl(url.query))
    if "=" in text:
        return dict(word.partition("=")[::2] for word in shlex.split(re.sub(r"\s*=\s*", "=", text)))
    return {"dbname": text} if text else {}


def _mysql(call: Call, record: Record, read: Read) -> Input:
    options = [(name.replace("-", "_"), value) for name, value in _options(call.words[1:], _MYSQL, "p")]
    named = dict(options)
    given = {
        "host": call.env.get("MYSQL_HOST"),
        "port": call.env.get("MYSQL_TCP_PORT"),
        "password": call.env.get("MYSQL_PWD"),
    }
    files = [named.get("defaults_extra_file"), os.path.join(call.env.get("HOME", ""), ".my.cnf")]  # noqa: PTH118
    for name in [] if "no_defaults" in named else [named["defaults_file"]] if "defaults_file" in named else files:
        if name and (text := read(call.path(name))) is not None:
            parser = configparser.ConfigParser(allow_no_value=True, interpolation=None, strict=False)
            parser.read_string(re.sub(r"(?m)^!.*", "", text))
            for section in (each for each in ("client", "mysql") if each in parser):
                given |= {key.replace("-", "_"): (value or "").strip("\"'") for key, value in parser[section].items()}
        elif name and name != files[1]:
            raise NotFollowedError(f'it gives "{call.program}" an option file that Weave could not read')
    renamed = {"": "database", "p": "password", "socket": "unix_socket"}
    given = {renamed.get(name, name): value for name, value in (*given.items(), *options) if value}
    if "login_path" in given or not (given.get("port") or "0").isdecimal():
        raise NotFollowedError(f'the database that it gives "{call.program}" is known only as it runs')
    if "ssl" in named or "ssl_verify_server_cert" in named:
        given.setdefault("ssl_mode", "VERIFY_IDENTITY" if "ssl_verify_server_cert" in named else "REQUIRED")
    client = MySqlInput(call, _session(call, record, place_of(given)), read)
    client.send(named.get("init_command", ""))
    texts = [value for name, value in options if name == "execute"]
    client.feed(";".join(texts) if texts else call.stdin)
    return client


def _embedded(call: Call, record: Record, read: Read) -> Input:
    """sqlite3 and duckdb, whose options have one dash."""
    words, steps, operands = list(call.words[1:]), list[tuple[str, str]](), []
    while words:
        if not re.fullmatch(r"--?[a-z][\w-]*", word := words.pop(0)):
            operands.append(word)
        elif word.lstrip("-") in _SQLITE and words:
            steps.append((word.lstrip("-"), words.pop(0)))
    name, *commands = operands or [MEMORY]
    name = unquote(urlsplit(name).path) if name.startswith("file:") else name
    path = name or MEMORY if ":" in name or not name else os.path.realpath(call.path(name))
    client = SqliteInput(call, _session(call, record, Place(call.program.removesuffix("3"), path)), read)
    for option, value in (*steps, *(("c", command) for command in commands)):
        if option in ("f", "init"):
            client.include(value)
        elif option in ("c", "s", "cmd"):
            client.feed(value)
    if not commands and not {"c", "s", "f"} & dict(steps).keys():
        client.feed(call.stdin)
    return client
