"""What all commands share: help, variables, errors, pipes and signals."""

import os
import re
import shlex
import signal
import subprocess
import sys

import pytest
from typer.core import TyperOption

import fairlog.domain.pool
from fairlog.cli.catalog import COMMANDS
from fairlog.cli.main import load
from fairlog.cli.options.common import DEFAULT_URL
from fairlog.cli.output.printing import Format, print_csv, print_data, print_table, say
from fairlog.protocol.routes import DEFAULT_PORT
from tests.servers.process import HOST, free_port
from tests.service.running import FAIRLOG


def leaves(command):
    return list(getattr(command, "commands", {"": command}).values())


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_examples_and_a_variable_for_each_option(offline, name):
    assert offline(f"{name} --help").startswith(f"Usage: fairlog {name} ")
    assert re.search(rf"^  {name} ", offline("--help"), re.MULTILINE)
    for command in leaves(load(name)):
        assert re.search(rf"Examples?:\n(.*\n)*  .*fairlog {name}", command.help)
        variables = [p.envvar for p in command.params if isinstance(p, TyperOption)]
        assert all(variable.startswith("FAIRLOG_") for variable in variables)
        assert len(set(variables)) == len(variables)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_the_help_use_flags_that_exist(name):
    for command in leaves(load(name)):
        flags = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
        for line in re.findall(
            rf"^  .*?fairlog {name}\b([^|&>#\\\n]*)", command.help, re.MULTILINE
        ):
            words = shlex.split(line.partition(" -- ")[0])
            assert {word for word in words if re.match(r"--?[a-zA-Z]", word)} <= flags


def test_the_version(offline):
    build = "" if fairlog.domain.pool.__file__.endswith(".py") else " (compiled)"
    assert offline("--version") == f"fairlog {fairlog.__version__}{build}\n"


def test_clients_look_where_the_service_listens():
    assert f"http://{HOST}:{DEFAULT_PORT}" == DEFAULT_URL


@pytest.mark.parametrize("arguments", [["--help"], ["decide", os.devnull]], ids=" ".join)
def test_start_up_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "fairlog", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    packages = {line.rpartition("|")[2].strip().split(".")[0] for line in report.splitlines()}
    assert "typer" in packages
    assert not packages & {"aiohttp", "aiokafka", "faust", "redis", "rich"}


COMPLETIONS = {
    "a command": ("fairlog unc", ["uncordon"]),
    "a flag": ("fairlog submit --time-l", ["--time-limit"]),
    "a kind": ("fairlog get co", ["cohorts"]),
}


@pytest.mark.parametrize(("typed", "offered"), COMPLETIONS.values(), ids=COMPLETIONS)
def test_completion(offline, monkeypatch, typed, offered):
    monkeypatch.setenv("_FAIRLOG_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", typed)
    monkeypatch.setenv("COMP_CWORD", str(typed.count(" ")))
    assert offline("").split() == offered


def test_a_flag_wins_over_its_variable(cli, monkeypatch):
    monkeypatch.setenv("FAIRLOG_QUEUE", "main")
    monkeypatch.setenv("FAIRLOG_CPU", "3")
    cli("submit a --cpu 2")
    event = cli.last_event()
    assert (event["queue"], event["podSets"][0]["requests"]) == ("main", {"cpu": "2"})


def test_a_flag_that_names_a_place_wins_over_the_variables_of_others(cli, url, monkeypatch):
    journal = cli("export")
    for name, value in (("KAFKA", "127.0.0.1:1"), ("REDIS", "redis://127.0.0.1:1")):
        monkeypatch.setenv(f"FAIRLOG_{name}", value)
    cli("restore - --data copy", journal)
    assert cli(f"audit --url {url} -o json") == cli("audit --data copy -o json")
    assert cli.run("restore - --data other --kafka 127.0.0.1:1", journal).exit_code == 2


@pytest.mark.parametrize("name", COMMANDS)
def test_a_usage_line_says_each_thing_once(offline, name):
    usage = offline(f"{name} --help").splitlines()[0]
    assert not re.search(r"\.\.\.[]}]+\.\.\.|\[\[", usage)


MISTAKES = {
    "a misspelt command": ("sumbit", 2, "Did you mean 'submit'"),
    "an unknown kind": ("get pods", 2, "none of queues"),
    "a duration with no unit": ("wait a --timeout 5", 2, "90s"),
    "a missing file": ("publish nowhere.jsonl", 1, "nowhere.jsonl: No such file"),
    "an unknown workload": ("finish nobody", 1, "UnknownWorkload"),
    "an unknown node": ("cordon nowhere", 1, "UnknownNode"),
    "an unknown pool": ("get queues --pool other", 1, "other"),
    "an unknown pool's journal": ("export --pool other", 1, "other"),
    "a name that is none": ("cancel a/b/c", 1, "namespace 'a/b'"),
    "a path for a name": ("get node ..", 1, "'..'"),
    "a path for a pool": ("export --pool ..", 1, "'..'"),
    "a position that is none": ("watch --after yesterday", 1, "yesterday"),
}


@pytest.mark.parametrize(("line", "status", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_gets_a_message_and_a_status(empty, line, status, message):
    result = empty.run(line)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("command", ["get queues", "watch", "export", "usage", "submit a"])
def test_an_unreachable_service_gets_one_line(offline, command):
    result = offline.run(f"{command} --url {HOST}:{free_port()}")
    assert result.exit_code == 3
    assert re.fullmatch(r"error: cannot reach fairlog at \S+ connection refused.*\n", result.stderr)


def test_a_closed_pipe_ends_a_command_quietly(cli):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*FAIRLOG, "get", "queues"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


def test_watch_prints_at_once_and_ends_quietly_on_ctrl_c(cli):
    cli("submit vision/other -q main")
    cli("submit train -q main")
    command = [*FAIRLOG, "watch", "train", "--after", "0"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job, as this test run may be, ignores SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as watch:
        first = watch.stdout.readline()
        watch.send_signal(signal.SIGINT)
        _, errors = watch.communicate()
    assert first.split()[1:] == ["3", "default/train", "queued"]
    assert (watch.returncode, errors) == (130, "")


HOSTILE = "[red]\x1b[2J\x9b\u202e\n"
PRINTERS = {
    "a line": lambda: say(HOSTILE),
    "a table": lambda: print_table(["name"], [[HOSTILE]]),
    "CSV": lambda: print_csv(["name"], [[HOSTILE]]),
    "JSON": lambda: print_data({"name": HOSTILE}, Format.JSON),
    "YAML": lambda: print_data({"name": HOSTILE}, Format.YAML),
}


@pytest.mark.parametrize("printer", PRINTERS.values(), ids=PRINTERS)
def test_text_stays_text(capsys, printer):
    printer()
    printed = capsys.readouterr().out
    assert "[red]" in printed
    assert printed.replace("\n", "").isprintable()


def test_no_csv_cell_is_a_formula(capsys):
    print_csv(["a"], [["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "plain", -1.5]])
    row = capsys.readouterr().out.splitlines()[1]
    assert row == r"'=1+1,'+1,'-1,'@SUM(A1),' =1,\t=1,plain,-1.5"
