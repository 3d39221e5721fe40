"""Plays seeded random calls on a real driver, and tells all that they gave. It imports nothing of Weave's."""

import importlib
import io
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

ENGINES = {
    "sqlite3": "sqlite",
    "duckdb": "duckdb",
    "psycopg2": "postgres",
    "psycopg": "postgres",
    "pymysql": "mysql",
    "MySQLdb": "mysql",
}
TABLES = 8


def connect(driver, address, autocommit=True):
    module = importlib.import_module(driver)
    if driver == "sqlite3":
        return module.connect(address["host"], isolation_level=None if autocommit else "")
    if driver == "duckdb":
        return module.connect(address["host"])
    database = "dbname" if ENGINES[driver] == "postgres" else "database"
    where = {"host": address["host"], "port": address["port"], "user": address["login"], database: address["schema"]}
    if ENGINES[driver] == "mysql":
        return module.connect(**where, autocommit=autocommit)
    connection = module.connect(**where)
    connection.autocommit = autocommit
    return connection


def prepare(driver, address, prefix):
    with closing(connect(driver, address)) as connection:
        for number in range(TABLES):
            connection.cursor().execute(f"CREATE TABLE IF NOT EXISTS {prefix}{number} (n integer NOT NULL)")
            connection.cursor().execute(f"DELETE FROM {prefix}{number}")


def contents(driver, address, prefix):
    with closing(connect(driver, address)) as connection:
        cursor, found = connection.cursor(), {}
        for number in range(TABLES):
            cursor.execute(f"SELECT n FROM {prefix}{number} ORDER BY n")
            found[f"{prefix}{number}"] = [n for (n,) in cursor.fetchall()]
        return found


def name_of(kind):
    return f"{kind.__module__}.{kind.__qualname__}"


class Player:
    def __init__(self, driver, address, prefix, seed):
        self.driver, self.address, self.prefix, self.dice = driver, address, prefix, random.Random(seed)
        self.mark = "?" if driver in ("sqlite3", "duckdb") else "%s"
        self.connection = None
        self.reconnect()

    @property
    def table(self):
        return f"{self.prefix}{self.dice.randrange(TABLES)}"

    def run(self, sql, *parameters):
        cursor = self.connection if self.driver == "duckdb" else self.connection.cursor()
        result = cursor.execute(sql, *parameters)
        rows = list(cursor.fetchall()) if cursor.description else None
        return name_of(type(cursor)), name_of(type(result)), result is cursor, cursor.rowcount, rows

    def reconnect(self):
        # The old one is closed, or only let go of where that closes it at once.
        if self.connection is not None and (self.driver in ("sqlite3", "psycopg") or self.dice.random() < 0.5):
            with suppress(Exception):
                self.connection.close()
        self.connection = None
        self.connection = connect(self.driver, self.address, self.dice.random() < 0.4)
        return name_of(type(self.connection))

    def insert(self):
        return self.run(f"INSERT INTO {self.table} VALUES ({self.mark})", (self.dice.randrange(99),))

    def insert_written_out(self):
        return self.run(f"insert into {self.table} (n) values ({self.dice.randrange(99)}); ".rstrip("; "))

    def insert_many(self):
        cursor = self.connection if self.driver == "duckdb" else self.connection.cursor()
        if self.driver.startswith("psycopg") and self.connection.info.transaction_status == 3:
            return None
        return name_of(type(cursor.executemany(f"INSERT INTO {self.table} VALUES ({self.mark})", [(1,), (2,)])))

    def bulk(self):
        if self.driver == "psycopg2":
            return self.connection.cursor().copy_from(io.StringIO("7\n"), self.table)
        if self.driver == "psycopg":
            with self.connection.cursor().copy(f"COPY {self.table} FROM STDIN") as copy:
                return copy.write_row((7,))
        if self.driver == "sqlite3":
            script = f"BEGIN; INSERT INTO {self.table} VALUES (7); {self.dice.choice(['COMMIT', 'ROLLBACK'])};"
            return name_of(type(self.connection.executescript(script)))
        if self.driver == "duckdb":
            import pandas as pd

            frame = pd.DataFrame({"n": [7]})  # noqa: F841
            return self.connection.execute(f"INSERT INTO {self.table} SELECT * FROM frame").fetchall()
        return self.connection.begin()

    def select(self):
        return self.run(f"SELECT count(*) FROM {self.table} WHERE n > {self.mark}", (5,))

    def fail(self):
        return self.run(self.dice.choice([f"INSERT INTO {self.table} VALUES (NULL)", "SELECT nope", "SELEC 1"]))

    def misuse(self):
        return self.connection.cursor().execute(*self.dice.choice([(), (None,), (5, 6, 7, 8)]))

    def commit(self):
        return name_of(type(self.connection.commit()))

    def rollback(self):
        return name_of(type(self.connection.rollback()))

    def steer(self):
        steps = ["BEGIN", "begin;", "COMMIT", "ROLLBACK", "/* undo */ rollback"]
        return self.run(self.dice.choice(steps))

    def savepoint(self):
        name = self.dice.choice("ab")
        return self.run(
            self.dice.choice(["SAVEPOINT {}", "ROLLBACK TO SAVEPOINT {}", "RELEASE SAVEPOINT {}"]).format(name)
        )

    def block(self):
        if self.driver not in ("sqlite3", "psycopg2", "psycopg"):
            return
        with self.connection.transaction() if self.driver == "psycopg" else self.connection:
            self.insert()
            if self.dice.random() < 0.5:
                raise KeyError("the task's own")
        return

    def in_transaction(self):
        if self.driver == "sqlite3":
            return self.connection.in_transaction
        return int(self.connection.info.transaction_status) if self.driver.startswith("psycopg") else None


def play(driver, address, prefix, seed, calls=14):
    player, told = Player(driver, address, prefix, seed), []
    names = ["insert", "insert_written_out", "savepoint", "steer"] * 2
    names += ["insert_many", "bulk", "select", "fail", "misuse", "commit", "rollback", "block", "reconnect"]
    for _ in range(calls):
        name = player.dice.choice(names)
        try:
            outcome = repr(getattr(player, name)())
        except Exception as error:  # noqa: BLE001
            # DuckDB's message about a wrong call prints an object's address.
            outcome = f"{name_of(type(error))}: {str(error).partition(' at 0x')[0]}"
        told.append(f"{name}: {outcome}, then {player.in_transaction()}")
    with suppress(Exception):
        player.connection.close()
    return told


def transcript(addresses, seeds):
    """Three threads at once, each on tables of its own."""

    def of_thread(thread):
        told = []
        for driver, given in addresses.items():
            address = given if "port" in given else {"host": f"{given['host']}.{driver}{thread}"}
            for seed in seeds:
                prepare(driver, address, prefix := f"t{thread}_")
                told += [*play(driver, address, prefix, f"{thread} {seed}"), repr(contents(driver, address, prefix))]
        return told

    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(3) as pool:
        return [line for told in pool.map(of_thread, range(3)) for line in told]
