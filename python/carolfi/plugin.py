"""The pytest plugin: its fixtures, and its lines in the summary."""

from __future__ import annotations

from typing import Any

import pytest

from .checks import Check
from .engine import PowerCutError
from .fixture import REMARK, Workload
from .iofault import IoFault, IoFaultResult
from .powercut import Failure, PowerCut, Result

__all__ = ["Check", "Failure", "IoFault", "IoFaultResult", "PowerCut", "PowerCutError", "Result", "Workload"]


@pytest.fixture
def powercut(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> PowerCut:
    """Checks that files survive a power cut: `powercut.run(workload, check)`."""
    return PowerCut(lambda: tmp_path_factory.mktemp("powercut"), request.node.user_properties)


@pytest.fixture
def iofault(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> IoFault:
    """Checks that code copes with a full or failing disk: `iofault.run(workload, check)`."""
    return IoFault(lambda: tmp_path_factory.mktemp("iofault"), request.node.user_properties)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Not a warning, which a project's filters would hide or turn into a failure."""
    for report in terminalreporter.stats.get("passed", []):
        for name, value in report.user_properties:
            if name == REMARK:
                terminalreporter.line(f"{report.nodeid}: {value}", yellow=True)
