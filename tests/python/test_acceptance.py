"""Each acceptance case gives the same alerts, ids and rejects through Python as through the command."""

import json
import re
import warnings
from pathlib import Path

import pytest

import epzilla

SHARED = Path(__file__).resolve().parents[3] / "shared/acceptance"


@pytest.mark.parametrize("folder", sorted(it.parent for it in SHARED.glob("*/*/case.json")), ids=lambda it: it.name)
def test_case(folder, command, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    case = json.loads(Path("case.json").read_text())
    arguments = [it.replace("{data}", str(SHARED / "data")) for it in case["args"]]
    inputs, options, words = {}, {}, iter(arguments)
    for word in words:
        match word:
            case "--input":
                name, _, file = next(words).partition("=")
                inputs.setdefault(name, []).append(file)
            case "--sort":
                options["sort"] = True
            case _:
                assert word == "--at-end"
                options["at_end"] = next(words)
    if "infer" in case:
        (tmp_path / "inferred.sql").write_text(command("infer", case["infer"], "--name", "s").stdout)
        arguments.insert(0, tmp_path / "inferred.sql")
    printed = command("run", "rules.sql", *arguments, "--rejects", tmp_path / "rejects")

    with warnings.catch_warnings(action="ignore", category=epzilla.EpzillaWarning):
        if printed.returncode == 2:
            with pytest.raises((epzilla.RuleError, epzilla.InputError)) as raised:
                epzilla.run("rules.sql", inputs, **options)
            assert str(raised.value).splitlines()[0] in printed.stderr
            return
        result = epzilla.run("rules.sql", inputs, **options)
        # The same events from memory, wherever the columns are read by their own names.
        declarations = re.findall(r"^CREATE (?:STREAM|TABLE).*?;", Path("rules.sql").read_text(), re.M | re.S)
        if not result.rejects and "infer" not in case and not re.search(r"FROM '", "".join(declarations)):
            tables = {name: [as_table(declarations, name, file) for file in files] for name, files in inputs.items()}
            assert epzilla.run("rules.sql", tables, **options) == result

    alerts = [json.loads(line) for line in printed.stdout.split("\n") if line]
    assert [(it.trigger, it.id) for it in result] == [(it["trigger"], it["id"]) for it in alerts]
    assert [spelled([it.time, it.row]) for it in result] == [[it["time"], it["row"]] for it in alerts]
    rejects = [json.loads(line) for line in (tmp_path / "rejects").read_text().split("\n") if line]
    assert [(it.line, it.message) for it in result.rejects] == [(it["line"], it["message"]) for it in rejects]


def as_table(declarations, name, file):
    """A table is read as a stream for this."""
    (declaration,) = (it for it in declarations if it.split()[2].partition("(")[0] == name)
    stream = re.sub(r",\s*PRIMARY KEY \(.*?\)| PRIMARY KEY", "", declaration).replace("TABLE", "STREAM", 1)
    return epzilla.run(f"{stream} SELECT * FROM {name}", {name: file}).to_arrow()


def spelled(value):
    """As the command's JSON has it."""

    def text(value):
        if not hasattr(value, "isoformat"):
            return float(value)
        if not hasattr(value, "microsecond"):
            return value.isoformat()
        digits = "seconds" if value.microsecond == 0 else "microseconds" if value.microsecond % 1000 else "milliseconds"
        return value.isoformat(timespec=digits).replace("+00:00", "Z")

    return json.loads(json.dumps(value, default=text))
