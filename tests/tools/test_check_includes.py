import subprocess
import sys
from pathlib import Path

import pytest

CHECKER = Path(__file__).resolve().parents[2] / ".ci" / "check_includes.py"


def check(root, name, line):
    (root / name).parent.mkdir(parents=True)
    (root / name).write_text(f"#pragma once\n{line}\n")
    return subprocess.run(
        [sys.executable, CHECKER, name], cwd=root, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("kernels/cpu/a.cpp", '#include "kernels/error.hpp"'),
        ("kernels/a.cpp", '#include "hwy/highway.h"'),
        ("kernels/a.cpp", '// #include "models/spec.hpp"'),
        ("apps/a.cpp", '#include "kernels/error.hpp"'),
        ("actors/a.hpp", "#include <caf/all.hpp>"),
        ("tests/unit/a.cpp", "#include <caf/all.hpp>"),
        ("tests/unit/a.cpp", '#include "apps/run.hpp"'),
    ],
)
def test_allows(tmp_path, name, line):
    result = check(tmp_path, name, line)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "line", "reason"),
    [
        ("kernels/a.cpp", '#include "models/spec.hpp"', "kernels/ may not include models/"),
        ("models/hub/a.hpp", "  # include <engine/a.hpp>", "models/ may not include engine/"),
        ("engine/a.cpp", '#include "messages/a.hpp"', "engine/ may not include messages/"),
        ("messages/a.cpp", '#include "actors/a.hpp"', "messages/ may not include actors/"),
        ("actors/a.cpp", '#include "./apps/a.hpp"', "actors/ may not include apps/"),
        ("apps/a.cpp", '#include "tests/support/a.hpp"', "apps/ may not include tests/"),
        ("kernels/a.cpp", '#include "../models/spec.hpp"', "from the repository root"),
        ("apps/a.cpp", "#include <caf/all.hpp>", "may use CAF"),
        ("bench/a.cpp", '#include "caf/all.hpp"', "may use CAF"),
    ],
)
def test_refuses_with_the_line(tmp_path, name, line, reason):
    result = check(tmp_path, name, line)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{name}:2: ")
    assert reason in result.stderr


def test_refuses_a_folder_that_has_no_rule(tmp_path):
    result = check(tmp_path, "utilities/a.cpp", "")
    assert result.returncode == 1
    assert "utilities/a.cpp: C++ belongs in" in result.stderr
