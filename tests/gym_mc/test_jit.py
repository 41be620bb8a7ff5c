"""The compile cache, tried in fresh processes on a copy of the package."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import gym_mc
from gym_mc.digest import digest, ingredients

PROBE = """
import numpy as np
from gym_mc.jit import Kernel
from gym_mc.random import uniform

@Kernel
def draw(rng, offset):
    return uniform(rng) + offset

def main(offset, edit=lambda: None):
    edit()
    value = draw(np.zeros(1, np.uint64), offset)
    [(dispatcher, _)] = draw._compiled.values()
    print(value, sum(dispatcher.stats.cache_hits.values()))
"""


@pytest.fixture
def package(tmp_path):
    copy = shutil.copytree(
        Path(gym_mc.__file__).parent, tmp_path / "gym_mc", ignore=shutil.ignore_patterns("__pycache__")
    )
    (copy / "probe.py").write_text(PROBE)
    return copy


def start(package, offset=0, home=None, variables=None, **options):
    home = str(home or package.parent)
    env = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    return subprocess.Popen(
        [sys.executable, "-B", "-c", f"from gym_mc import probe; probe.main({offset})"],
        cwd=package.parent,
        env=env | {"HOME": home, "XDG_CACHE_HOME": home} | (variables or {}),
        stdout=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process):
    """The value drawn, and whether the code came from the cache."""
    value, hits = process.communicate()[0].split()
    return float(value), hits == "1"


def test_code_is_cached_until_a_callee_in_another_file_changes(package):
    value, cached = finish(start(package))
    assert not cached
    assert finish(start(package)) == (value, True)
    source = package / "random.py"
    source.write_text(source.read_text().replace("* 2.0**-53", "* 2.0**-54"))
    assert finish(start(package)) == (value / 2, False)


def test_processes_that_fill_the_cache_at_once_each_get_their_own_code(package):
    offsets = [1, 0.5, 1]
    first = [finish(process)[0] for process in [start(package, offset) for offset in offsets]]
    assert first[0] == first[2] == pytest.approx(first[1] + 0.5)
    assert [finish(start(package, offset)) for offset in offsets[:2]] == [(first[0], True), (first[1], True)]


def test_a_read_only_install_caches_at_home_or_not_at_all(package):
    # Permissions do not stop root, but a file in the place of the folder stops everyone.
    (package / "__pycache__").touch()
    value, _ = finish(start(package))
    assert finish(start(package)) == (value, True)
    assert finish(start(package, home=package / "__pycache__")) == (value, False)


def test_a_full_disk_only_loses_the_cache(package):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    value, _ = finish(start(package, preexec_fn=limit_file_size))
    assert finish(start(package)) == (value, False)


def test_an_edit_under_a_running_process_leaves_no_stale_code(package):
    edit = "p.write_text(p.read_text().replace('* 2.0**-53', '* 2.0**-54'))"
    value, _ = finish(start(package, f"0, lambda p=__import__('pathlib').Path('gym_mc/random.py'): {edit}"))
    assert finish(start(package)) == (value / 2, False)


def test_a_cut_off_cache_is_rebuilt_even_with_jit_disabled(package):
    value, _ = finish(start(package))
    for pattern in "*.nbi", "*.nbc":
        [file] = (package / "__pycache__").glob(pattern)
        file.write_bytes(file.read_bytes()[:50])
        assert finish(start(package, variables={"NUMBA_DISABLE_JIT": "1"})) == (value, False)
    assert finish(start(package)) == (value, True)


def test_a_digest_follows_constants_wherever_they_are_kept():
    def name(rate, table):
        module = ModuleType("constants")
        module.RATE = rate
        return digest(ingredients(lambda: module.RATE * table[0]))

    assert name(1, np.ones(2)) == name(1, np.ones(2))
    assert (
        len({name(1, np.ones(2)), name(2, np.ones(2)), name(1, np.zeros(2)), name(1, (1,)), name(1, (2,))})
        == 5
    )
    assert name(1, object()) is None


def test_a_function_whose_constant_has_changed_is_not_cached():
    rate = 1

    def rule():
        return rate

    assert digest(ingredients(rule))
    rate = 2
    assert digest(ingredients(rule)) is None
