"""Python values arrive in a campaign's settings as they were meant."""

import json
import re
from pathlib import Path

import carolfi
import numpy
import pytest
from carolfi.keys import setting


@pytest.mark.parametrize(
    ("key", "value", "text"),
    [
        ("bits", range(3), "0,1,2"),
        ("bits", numpy.arange(2), "0,1"),
        ("tolerance", numpy.float64(1e-6), "1e-06"),
        ("faultModel", {"zero", "single"}, "single,zero"),
        ("faultModel", "single, zero", "single, zero"),
        ("systemLibraries", False, "false"),
        ("shortcuts", False, "off"),
        ("skipVariables", [], ""),
        ("onlyFunctions", ["max<int, int>", "{a,b}"], "max<int[,] int>,{a,b}"),
        ("outputFile", [Path("a,b"), "-"], "a,b\n-"),
        ("setupScript", ["touch", "a b"], "touch 'a b'"),
        ("forEach", {"opt": ["O0", "O2"], "size": 5}, "opt=O0,O2;size=5"),
        ("setupScript", carolfi.Raw("make %(opt)s"), "make %(opt)s"),
        ("criticalLines", re.compile("^label", re.IGNORECASE), "(?i)^label"),
        ("onlyLines", "a\\\\\nb\\ ", r"a\\\x{a}b\x{20}"),
    ],
)
def test_a_value_becomes_text(key, value, text):
    assert setting(key, value) == f"{key}={text}"


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("faultModel", "single;double", "holds ';'"),
        ("onlyVariables", [], "list is empty"),
        ("tags", {"opt": "O2,suite=x"}, "holds ','"),
        ("outputFile", "a\nb", "give a list"),
        ("goldFile", ["a", "b"], "one path"),
        ("onlyLines", ["a", "b"], "no regular expression"),
        ("onlyLines", re.compile("a # b", re.VERBOSE), "re.VERBOSE"),
        ("bits", {"sign": 1}, "take a dict"),
        ("bits", object(), "no text"),
    ],
)
def test_a_value_that_would_be_misread_is_refused(key, value, cause):
    with pytest.raises(carolfi.Error, match=f"^{key}: .*{cause}"):
        setting(key, value)


@pytest.mark.filterwarnings("error")
def test_text_stays_text(tmp_path):
    script = "echo '100%% %(x)s # ; ' > made\necho second >> made"
    tags = {"note": "a=b %(x)s", "n": 3}
    results = carolfi.run(
        ["awk", 'BEGIN { for (; i < 300000; i++); print "sum 1\\nother" }', "%(x)s # ;"],
        iterations=1,
        cwd=tmp_path,
        faultSite="register",
        setupScript=script,
        onlyLines=re.compile("^SUM ", re.IGNORECASE),
        successPattern='"a #b"',
        detectFile=Path("it's#1 "),
        tags=tags,
    )
    header = json.loads(next(tmp_path.glob("logs/_records/*/*/header.json")).read_text())
    settings = header["sections"][0]["settings"]
    assert (tmp_path / "made").read_text() == "100%% %(x)s # ; \nsecond\n"
    assert settings["launch"]["arguments"][1] == "%(x)s # ;"
    assert settings["comparison"]["only_lines"] == r"(?i)^SUM\x{20}"
    assert settings["success"]["pattern"] == r'\x{22}a \x{23}b"'
    assert settings["detect_file"] == str(tmp_path / "it's#1 ")
    assert [record["tags"] for record in results.records] == [{"note": "a=b %(x)s", "n": "3"}]
