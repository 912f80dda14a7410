"""Campaigns, their results and comparisons, with the real engine."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import carolfi
import pandas
import pytest
from carolfi import notebook
from carolfi.process import binary

PROJECT = Path(__file__).parents[2]
SOURCE = r"""
#include <stdio.h>
long NA = 0x101e0000;
void mark(void) {}
int check(int pin) { return pin == 7; }
int main(int count, char **words) {
    int pin = getchar();
    for (volatile int i = 0; i < 2000000; i++) {}
    mark();
    printf("%ld %d %s\n", NA, pin, check(pin) ? "granted" : "denied");
    return count > 1;
}
"""
#: Every such fault is an SDC.
CERTAIN = {"injectAt": "mark", "onlyVariables": ["NA"], "jobs": 1}
PYTHON = {**os.environ, "PYTHONPATH": str(PROJECT / "python")}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    (folder / "target.c").write_text(SOURCE)
    subprocess.run(["cc", "-g", "-o", "target", "target.c"], cwd=folder, check=True)
    return folder / "target"


@pytest.fixture(scope="module")
def campaigns(program, tmp_path_factory):
    """Two of one experiment and one seed, which a logs folder would pool."""
    keys = {"logs": tmp_path_factory.mktemp("study") / "my@logs é", "tags": {"label": "=<b>x"}, **CERTAIN}
    return [carolfi.run([program], iterations=runs, seed=2**64 - 1, **keys) for runs in (6, 4)]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*words):
    return subprocess.run([binary(), *words], stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout


def test_the_results_of_a_run_are_its_own(campaigns):
    first, second = campaigns
    assert second.seed == 2**64 - 1 and not second.found
    records = second.records
    assert [(it["campaign"], it["outcome"], it["counted"]) for it in records] == [(second.id, "sdc", True)] * 4
    assert len(list(records)) == 4
    assert [it.stats()["total"]["runs"] for it in campaigns] == [6, 4]
    with pytest.warns(carolfi.ResultWarning, match="4 runs repeat others") as caught:
        assert len(list(carolfi.load(first, second).records)) == 10
    assert caught[0].filename == __file__


def test_results_are_those_of_the_commands(campaigns):
    results = campaigns[0]
    expected = json.loads(command("stats", "--by=model,bit", "--top=2", "--format=json", *results.paths))
    assert results.stats(by=["model", "bit"], top=2) == expected
    assert results.stats(fail_above={"sdc": 5})["fail_above"]["exceeded"]
    assert repr(results) == command("stats", *results.paths).rstrip()
    assert list(results.runs(outcome=["crash", "hang"])) == []
    assert "6 " in results.report("out/page.html", figures="figures").read_text()
    assert Path("figures/outcomes.svg").exists()


def test_load_selects_and_outlasts_a_change_of_folder(campaigns, monkeypatch):
    monkeypatch.chdir(campaigns[0].logs)
    results = carolfi.load(f"_records/{campaigns[0].id}", model="single", label="=<b>x")
    monkeypatch.chdir("/")
    assert results.stats()["total"]["runs"] == 6
    with pytest.raises(carolfi.Error, match="no experiment has model=zero"):
        carolfi.load(results, model="zero")
    with pytest.raises(carolfi.Error, match="^cannot read the results in /missing"):
        carolfi.load("missing")


def test_a_notebook_gets_a_table_and_charts_with_no_markup_of_the_users(campaigns):
    shutil.copytree(campaigns[0].paths[0], f"logs/_records/{campaigns[0].id}")
    for file in [*Path().glob("logs/*/*/*/header.json"), *Path().glob("logs/*/*/*/runs.jsonl")]:
        file.write_text(file.read_text().replace('"target"', '"<script>"'))
    page = carolfi.load()._repr_html_()
    assert "<td>&lt;script&gt;</td><td>6</td><td>6 (100.0%)<br><small>61.0–100.0%" in page
    assert page.count("<svg") > 1
    assert "<style" not in page and "<script" not in page


def test_a_notebook_shows_both_heat_maps_before_the_other_charts(monkeypatch):
    names = ["outcomes", "a-heatmap", "a-heatmap-critical", "a-bits"]

    def report(words, on_note):
        [folder] = [word.removeprefix("--figures=") for word in words if word.startswith("--figures=")]
        for name in names:
            Path(folder, f"{name}.svg").write_text(name)

    monkeypatch.setattr(notebook, "text_of", report)
    assert [svg for _, svg in notebook._charts(["logs"], names_files=False)] == names


def assert_same_runs(frame, records):
    assert len(frame) == len(records) > 0
    for index, record in enumerate(records):
        severity = record.pop("severity") or {}
        record.update({f"severity_{name}": value for name, value in severity.items()})
        record.update({f"tag:{name}": value for name, value in (record["tags"] or {}).items()})
        record["faults"] = record["faults"] if len(record["faults"] or []) > 1 else None
        for field, expected in record.items():
            value = frame[field].iloc[index]
            if expected is None:
                assert pandas.isna(value), field
            else:
                assert (value.item() if hasattr(value, "item") else value) == expected, field


def test_a_frame_holds_exact_values(campaigns):
    shutil.copytree(campaigns[0].paths[0], f"logs/_records/{campaigns[0].id}")
    file = next(Path().glob("logs/*/*/*/runs.jsonl"))
    stored = [json.loads(line) for line in file.read_text().splitlines()]
    stored[0].update(population_bits=2**64 - 1, leader=2**53 + 1, hit=2**63 + 1, before="00001e10", success=True)
    stored[1].update(variable="null", expression="=1+1", function="", leader=None, hit=None)
    file.write_text("".join(json.dumps(record) + "\n" for record in stored))
    results = carolfi.load()
    frame = results.to_pandas()
    assert_same_runs(frame, list(results.records))
    assert frame.population_bits[0] == 2**64 - 1 and set(frame.variable) == {"NA", "null"}
    assert [str(frame[name].dtype) for name in ["hit", "rank", "success"]] == ["UInt64", "Int64", "boolean"]
    empty = results.to_pandas(outcome="hang")
    assert len(empty) == 0 and empty.dtypes.equals(frame.dtypes.drop("tag:label"))


def test_a_frame_holds_more_values_than_the_engine_looks_up(campaigns):
    shutil.copytree(campaigns[0].paths[0], f"logs/_records/{campaigns[0].id}")
    file = next(Path().glob("logs/*/*/*/runs.jsonl"))
    record = json.loads(file.read_text().splitlines()[0])
    hits = [None if number % 100 == 0 else number % 8500 for number in range(9000)]
    file.write_text("".join(json.dumps({**record, "iteration": i + 1, "hit": n}) + "\n" for i, n in enumerate(hits)))
    with pytest.warns(carolfi.ResultWarning, match="do not count"):
        frame = carolfi.load().to_pandas()
    assert frame.hit.tolist() == [pandas.NA if hit is None else hit for hit in hits]
    assert frame.counted.sum() == 6


@pytest.mark.filterwarnings("ignore::carolfi.ResultWarning")
def test_a_frame_holds_the_logs_of_carol_fi():
    results = carolfi.load(PROJECT / "tests/fixtures/legacy/logs/oracle-single")
    assert_same_runs(results.to_pandas(), list(results.records))


def test_a_file_input_doubts_and_progress(program):
    Path("study.conf").write_text(f"[mine]\ncommand = {program} fails\n")
    seen = []
    with pytest.warns(carolfi.ResultWarning, match="section mine: .*status"):
        results = carolfi.run(conf="study.conf", margin=50, input="A", progress=seen.append, **CERTAIN)
    assert (seen[-1].task, seen[-1].done, seen[-1].counts["sdc"], seen[-1].last) == ("mine", 4, 4, True)
    assert next(results.logs.glob("_records/*/*/gold-*")).read_text() == "270401536 65 denied\n"
    assert "note: section mine" in repr(results)


def test_a_balanced_campaign_has_weights(tmp_path):
    source = PROJECT / "tests/programs/balance/twentieth.c"
    subprocess.run(["cc", "-g", "-DROUNDS=1000", "-o", "twentieth", source], cwd=tmp_path, check=True)
    keys = {"injectAt": "spin", "onlyVariables": ["idle", "vital"]}
    frame = carolfi.run(["./twentieth"], iterations=60, balance="variable", cwd=tmp_path, **keys).to_pandas()
    weights = frame.groupby("variable", observed=True)["weight"].mean()
    assert weights["idle"] > 10 * weights["vital"]


def test_each_campaign_of_a_loop_shows_its_doubts(program):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for logs in "ab":
            carolfi.run([program, "fails"], iterations=1, seed=1, logs=logs, **CERTAIN)
    doubts = [(str(it.message), it.filename) for it in caught if "status" in str(it.message)]
    assert doubts == [(doubts[0][0], __file__)] * 2


@pytest.mark.parametrize(
    ("words", "keys", "message"),
    [
        (["true"], {"iterations": 1, "faultsight": "memory"}, "did you mean faultSite"),
        (["true"], {"iterations": 0}, "invalid value '0'"),
        (["./missing"], {"iterations": 1}, "missing"),
        (["true"], {}, "iterations=400"),
        (["true"], {"iterations": 1, "cwd": "missing"}, "cwd='missing' is no folder"),
        (["true"], {"iterations": 1, "input": Path("missing")}, "cannot read the input missing: No such file"),
        ("./solver in.dat", {"iterations": 1}, "as a list"),
    ],
)
def test_bad_input_is_an_error(words, keys, message):
    with pytest.raises(carolfi.Error, match=message):
        carolfi.run(words, **keys)


@pytest.mark.filterwarnings("ignore::carolfi.ResultWarning")
def test_a_success_and_a_worse_sweep_are_results(program):
    def sweep(pattern, text):
        Path("pin").write_bytes(text)
        return carolfi.sweep([program], onlyFunctions="check", successPattern=pattern, input=Path("pin"), jobs=1)

    safe, weak = sweep("7 denied|1 granted", b"\0"), sweep("7 denied|1 granted", b"\1")
    assert (safe.found, weak.found) == (False, True)
    assert all(record["success"] for record in weak.runs(success=True)) and "check" in weak.summary
    comparison = carolfi.compare(safe, weak, threshold=0)
    assert (comparison.verdict, comparison["exceeds_threshold"], comparison.svg) == ("worse", True, None)
    assert "<table>" in comparison._repr_html_()


@pytest.mark.filterwarnings("ignore::carolfi.ResultWarning")
def test_a_comparison_has_its_chart(program):
    keys = {"iterations": 8, "faultSite": "memory", "onlyVariables": "NA", "jobs": 1}
    a, b = (carolfi.run([program], logs=side, **keys) for side in "ab")
    comparison = carolfi.compare(a, "b", outcome="sdc")
    assert comparison.json == json.loads(command("compare", "a", "b", "--outcome=sdc", "--format=json"))
    assert comparison.verdict in repr(comparison) and "<svg" in comparison._repr_html_()
    with pytest.raises(carolfi.Error, match="has one path"):
        carolfi.compare(carolfi.load(a, b), b)


def processes_in(folder):
    def works_there(process):
        try:
            return (process / "cwd").readlink() == folder
        except OSError:
            return False

    return [it.name for it in Path("/proc").glob("[0-9]*") if works_there(it) and int(it.name) != os.getpid()]


ENDLESS = """
import carolfi, sys
def tell(progress):
    if progress.done:
        print("running", flush=True)
try:
    carolfi.run([sys.argv[1]], iterations=10**6, injectAt="mark", onlyVariables="NA", jobs=1, progress=tell)
except KeyboardInterrupt:
    sys.exit(42)
"""


@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGINT), (os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)]
)
def test_the_engine_ends_with_its_caller(program, tmp_path, send, number):
    # A shell starts background jobs with SIGINT ignored.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + ENDLESS
    options = {"env": PYTHON, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", script, program], **options) as python:
        assert python.stdout.readline() == b"running\n"
        assert len(processes_in(tmp_path)) > 1
        send(python.pid, number)
        python.communicate(timeout=60)
    assert python.returncode == (42 if number == signal.SIGINT else -signal.SIGKILL)
    deadline = time.monotonic() + 60
    while number == signal.SIGKILL and processes_in(tmp_path) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert processes_in(tmp_path) == []
    with pytest.warns(carolfi.ResultWarning) as caught:
        assert list(carolfi.load().records)
    assert "is incomplete" in str(caught[0].message)


def test_a_notebook_names_each_experiments_charts_and_shows_no_rate_of_nothing():
    page = carolfi.load(PROJECT / "tests/fixtures/legacy/logs")._repr_html_()
    assert "(exchange-lsb-time)</figcaption>" in page and "more charts are left out" in page
    shutil.copytree(PROJECT / "tests/fixtures/format-2/logs/_records", "logs/_records")
    for file in Path().glob("logs/*/*/*/runs.jsonl"):
        file.write_text(file.read_text().splitlines()[0].replace('"iteration":1,', '"iteration":2,') + "\n")
    page = carolfi.load()._repr_html_()
    assert "<td>0</td><td>–</td>" in page and "no charts: " in page


def test_an_interrupted_campaign_is_resumed(program):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        carolfi.run([program], iterations=40, progress=interrupt, **CERTAIN)
    [folder] = Path("logs/_records").iterdir()
    results = carolfi.run(resume=folder.name[:8])
    assert (results.id, results.stats()["total"]["outcomes"]["sdc"]["count"]) == (folder.name, 40)


def test_a_terminal_shows_progress_and_keeps_its_input(program):
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as terminal, open(theirs, "rb", buffering=0) as device:
        terminal.write(b"typed\n")
        script = (
            f"import carolfi; carolfi.run([{str(program)!r}], iterations=2, **{CERTAIN}); assert input() == 'typed'"
        )
        subprocess.run([sys.executable, "-c", script], env=PYTHON, stdin=device, stderr=device, check=True, timeout=60)
        shown = b""
        while not shown.endswith(b"sdc\r\n"):
            shown += terminal.read(4096)
    assert b"\rtarget [####################] 2/2" in shown


def test_pandas_and_pytest_are_optional(campaigns):
    script = """
import sys, carolfi
assert not {"subprocess", "json", "carolfi.results"} & set(sys.modules)
results = carolfi.load(sys.argv[1])
assert len(list(results.records)) == 6 and all(getattr(carolfi, name) for name in carolfi.__all__)
results.to_pandas()
"""
    # Without the site's packages.
    words = [sys.executable, "-S", "-c", script, campaigns[0].paths[0]]
    said = subprocess.run(words, env=PYTHON, capture_output=True, text=True).stderr
    assert "ModuleNotFoundError: to_pandas needs pandas; install it with `pip install pandas`" in said
