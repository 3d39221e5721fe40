"""One dbt command: where it leaves its results, and whether those that lie there are its own."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from weave_airflow.model.dbt import DbtResults
from weave_airflow.observe.dbt.nodes import results_of, statements_of, writes_more
from weave_airflow.observe.dbt.profile import place_of, read_yaml, rendered
from weave_airflow.observe.record import Record
from weave_airflow.observe.values import UNKNOWN, Call

MOST_BYTES = 200_000_000
_BUILDS = {"build", "run", "seed", "snapshot", "test", "retry", "clone"}
_BUILDS_NOTHING = {"clean", "compile", "debug", "deps", "docs", "init", "list", "ls", "parse", "show", "source"}
Json = Mapping[str, Any]


class Invocation:
    def __init__(self, call: Call, is_its_id: Callable[[str], bool] | None = None) -> None:
        self._call, self._is_its_id = call, is_its_id
        commands = _BUILDS | _BUILDS_NOTHING | {"run-operation"}
        self.command = next((word for word in call.words[1:] if word in commands), None)
        self.builds = self.command in _BUILDS and not {"-h", "--help"} & set(call.words)
        self._seen: object = None
        self._found: Record | None = None

    def look(self, taken: set[str]) -> None:
        """The next command overwrites the results, so this is called again and again. It skips the ids in `taken`."""
        if self._found or not self.builds:
            return
        # A file may be missing, or half written.
        with suppress(OSError, ValueError):
            folder = self._target()
            files = [folder / "run_results.json", folder / "manifest.json"]
            stats = [file.stat() for file in files]
            seen = [(stat.st_mtime_ns, stat.st_size) for stat in stats]
            if seen == self._seen or max(stat.st_size for stat in stats) > MOST_BYTES:
                return
            self._seen = seen
            results = json.loads(files[0].read_bytes())
            if (its_id := results["metadata"]["invocation_id"]) not in taken and self._are_its(results):
                manifest = json.loads(files[1].read_bytes())
                if manifest["metadata"]["invocation_id"] == its_id:
                    taken.add(its_id)
                    self._found = self._read(results, manifest)

    def tell(self, record: Record, *, is_certain: bool = True) -> None:
        if self._found:
            record.take_in(self._found)
        elif self.command == "run-operation":
            record.miss("it runs a dbt macro, which Weave cannot see into")
        elif self.builds and is_certain:
            reason = f'"dbt {self.command}" left no manifest and run results of its own'
            record.miss(reason)
            record.add_dbt(DbtResults(incomplete_reason=reason))
        elif self.builds:
            record.suspect(f'it may have run "dbt {self.command}", and no results of that were found')

    def _are_its(self, results: Json) -> bool:
        if datetime.fromisoformat(results["metadata"]["generated_at"]).timestamp() < self._call.started:
            return False
        if self._is_its_id:
            return self._is_its_id(results["metadata"]["invocation_id"])
        # Another task may be running dbt in the same folder. dbt writes stars in place of a secret.
        said = results["args"].get("invocation_command", "")
        ours = " ".join(("dbt", *self._call.words[1:]))
        return _matches(ours, UNKNOWN, said) or ("*****" in said and _matches(said, "*****", ours))

    def _option(self, name: str) -> str | None:
        words, flag = self._call.words, f"--{name}"
        given = [words[place + 1] for place, word in enumerate(words[:-1]) if word == flag]
        given += [word.partition("=")[2] for word in words if word.startswith(f"{flag}=")]
        variable = name.upper().replace("-", "_")
        return (
            given[-1]
            if given
            else self._call.env.get(f"DBT_ENGINE_{variable}") or self._call.env.get(f"DBT_{variable}")
        )

    def _project(self) -> Path:
        if given := self._option("project-dir"):
            return Path(self._call.path(given))
        here = Path(self._call.cwd)
        return next((folder for folder in (here, *here.parents) if (folder / "dbt_project.yml").exists()), here)

    def _target(self) -> Path:
        project = self._project()
        given = self._option("target-path") or read_yaml(project / "dbt_project.yml").get("target-path", "target")
        return project / str(rendered(given, self._call.env, {}))

    def _read(self, results: Json, manifest: Json) -> Record:
        found = Record()
        found.add_dbt(results_of(results["results"], manifest))
        if writes_more(results["results"], manifest):
            found.miss("its dbt models have hooks that write, or external files, which Weave does not follow")
        try:
            place = place_of(self._call, self._project(), results["args"], found)
        except (OSError, LookupError, ValueError):
            found.miss("its dbt profile could not be read")
        else:
            found.compiled = statements_of(results["results"], manifest)
            if text := ";\n".join(found.compiled):
                found.add(place, "", results["metadata"]["invocation_id"], text)
        return found


def _matches(pattern: str, wildcard: str, text: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split(wildcard))), text, re.DOTALL))
