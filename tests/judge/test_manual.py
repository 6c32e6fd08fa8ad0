"""The examples in the manual and the README run and print what they say, and no flag is missing."""
import glob
import os
import re
import subprocess
import tempfile

import climate
import numpy as np
import pytest
from models import model, save_checkpoint
from server import Server
from support import BUILD, ROOT, read, run, write

PAGES = sorted(os.path.relpath(path, ROOT) for pattern in ("man/*", "README.md", "docs/*.md")
               for path in glob.glob(f"{ROOT}/{pattern}"))
COMMANDS = re.findall(r"^  ([a-z-]+) ", run("help").stdout.decode(), re.M)


def sections(page):
    """The cookbook's sections each start in an empty folder."""
    text = read(f"{ROOT}/{page}").decode()
    return text.split("\n.Sh ") if "examples" in page or "recipes" in page else [text]


def blocks(page, text=None):
    text = text or read(f"{ROOT}/{page}").decode()
    if page.endswith(".md"):
        return re.findall(r"^```console\n(.*?)^```", text, re.M | re.S)
    return [block.replace("\\&", "").replace("\\e", "\\")
            for block in re.findall(r"^\.Bd -literal.*?\n(.*?)^\.Ed", text, re.M | re.S)]


def provide_files(page):
    """Those that an example takes for granted."""
    for path in [f"{ROOT}/examples/axpy.comp", *glob.glob(f"{ROOT}/tests/samples/*")]:
        os.symlink(path, os.path.basename(path))
    if page == "README.md":
        for seed, folder in enumerate(["base", "tuned"]):
            save_checkpoint(folder, {name: w for name, w in model(seed).items() if name != "steps"})
        np.save("signals", np.ones((2, 8)))
        for month in range(3):
            climate.make(f"sst_{month}.nc", 3 * month)


@pytest.mark.vulkan
@pytest.mark.parametrize("page", [page for page in PAGES if page.startswith("man") or blocks(page)])
def test_examples_run_as_printed(page):
    count = 0
    for text in sections(page):
        os.chdir(tempfile.mkdtemp(dir="."))
        provide_files(page)
        # A command follows "$ ", and goes on within quotes, and after a backslash or a pipe.
        examples = [example for block in blocks(page, text) for example in
                    re.findall(r"^\$ ((?:'[^']*'|[\\|]\n|.)*)\n((?:(?!\$ ).*\n)*)", block, re.M)]
        count += len(examples)
        with Server(".") as server:
            for command, printed in examples:
                done = subprocess.run(["bash", "-o", "pipefail", "-c", command], stdout=subprocess.PIPE,
                                      stderr=subprocess.STDOUT, text=True,
                                      env={**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}",
                                           "URL": server.url})
                if "| jq" in command:  # from 1.7 on, it keeps the point of 3.0
                    done.stdout = re.sub(r"(\d)\.0(?=[],])", r"\1", done.stdout)
                assert (done.returncode, done.stdout.split()) == (0, printed.split()), command
    assert count or page.endswith((".3", "idioms.7"))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_on_its_page(command):
    page = read(f"{ROOT}/man/tnsr-{command}.1").decode()
    flags = re.findall(r"^  (?:-\w, )?-(-[a-z-]+)", run("help", command).stdout.decode(), re.M)
    assert flags
    for flag in flags:
        mention = rf"Fl {flag}(?![a-z-])"
        assert re.search(mention, page), flag
        assert re.search(rf"^\.It .*{mention}", page + read(f"{ROOT}/man/tnsr.1").decode(), re.M), flag


@pytest.mark.plain
def test_the_library_page_has_every_export_and_its_example_runs():
    page = read(f"{ROOT}/man/libtnsr.3").decode()
    declared = set(re.findall(r"\b(tnsr_\w+)\(", read(f"{ROOT}/src/lib/tnsr.h").decode()))
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", f"{BUILD}/libtnsr.so"], text=True)
    assert set(symbols.split()[2::3]) == declared
    assert [name for name in declared if not re.search(rf"Fn {name}\b", page)] == []
    write("example.c", blocks("man/libtnsr.3")[-1])
    subprocess.run(["cc", "-Wall", "-Werror", f"-I{ROOT}/src/lib", "example.c", f"-L{BUILD}", "-ltnsr",
                    f"-Wl,-rpath,{BUILD}"], check=True)
    assert subprocess.check_output(["./a.out"]) == b"17 39\n"
    assert run("show", "y.h5:/y").stdout == b"[17. 39.]\n"
