"""Builds each release from git history, and holds this build to its commands, manual, files and library."""
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

RELEASES = {"0.1.0": "9949d69", "0.2.0": "cf7af5b"}
ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
BUILD = os.environ["TNSR_BUILD"]
# Each release runs its own commands and those before. Both builds must print and write the same, and exit as
# the comment says. What CHANGELOG.md names as changed is not among them.
SCRIPTS = {"0.1.0": r"""
tnsr create normal --shape 6,8 --seed 3 -o a.npy
tnsr create randint -5 90 --shape 2,5,3,4 --seed=1 -o i.npy
tnsr create linspace 0 1 8 --dtype bf16 -o m.h5:/g/w --alias other
tnsr create values '[[1,2],[3,4]]' --dtype u4 -o m.h5:packed --compress gzip:6
tnsr create arange 10 --shard 1/3 -o 'part{shard}.npy'
tnsr --threads 9 create eye 3 --threads 1 --dtype nonsense --dtype u8 -o eye.png
tnsr reshape i.npy --layout nchw:nc4hw4 --dtype i8 -o m.h5:blocked
tnsr reshape m.h5:blocked --layout nhwc -o nhwc.h5 --chunks 1,2,2,5 --compress lzf
tnsr reshape a.npy --permute 1,0 --shape 7,7 --resize -o r.csv
tnsr reshape 'a.npy[None]' --squeeze --transpose --relabel hw -o t.h5:t
tnsr convert m.h5 -o m.npz
tnsr convert x=a.npy i.npy p=nhwc.h5 --dtype f16 -o all.safetensors
tnsr convert 'nhwc.h5:blocked[:, 1:]' -o cut.h5
tnsr convert a.npy --dtype f8e4m3 -o a.bin
tnsr convert a.bin@-1x4xf8e4m3 --to json
tnsr convert 'i.npy[0, 0]' --dtype u2 --overflow wrap --to tsv
tnsr convert i.npy --dtype u2 -o no.npy # 3
tnsr convert a.npy -o heat.png
tnsr convert a.npy -o m.h5 # 3
tnsr convert a.npy -o a.npy --no-clobber # 3
tnsr concat a.npy 'r.csv[:6]' --axis 1 --dtype f64 -o joined.npy
tnsr concat t.h5 t.h5 --stack --virtual -o v.h5
tnsr run-op -e 's = softmax(a @ a.T); where(s > 0.1, s, 0)[::-1] + w[:6]' a=a.npy w=m.h5:other -o s.npy
tnsr run-op var i.npy --axis 0,2 --keepdims --ddof 1 -o var.npy
tnsr run-op topk a.npy 3 | tnsr run-op cumsum - --axis 1 | tnsr show -
tnsr run-op clip a.npy -1 1 --check finite --device vulkan -o clip.npy
tnsr run-op log a.npy --check finite -o no.npy # 1
tnsr run-op -e 'a +' a=a.npy # 2
tnsr info m.h5 all.safetensors m.npz v.h5 r.csv eye.png 'cut.h5:blocked[0]'
tnsr info m.h5 all.safetensors m.npz v.h5 r.csv eye.png 'cut.h5:blocked[0]' --stats --json
tnsr info m.h5 --field shape
tnsr info a.npy --expect '*x8xf32'
tnsr info a.npy --expect f16 --json # 1
tnsr info absent.npy # 3
tnsr show v.h5
tnsr show a.npy --hist
tnsr show a.npy --heatmap
tnsr diff m.npz m.h5 --json
tnsr diff all.safetensors m.h5 # 1
tnsr diff a.npy all.safetensors:x --rtol 1e-5 # 1
tnsr diff a.npy all.safetensors:x --min-cosine 0.99 --json
""", "0.2.0": r"""
tnsr create values '[60, 30, 0]' | tnsr reshape - --axes lat -o g1.nc:lat && cp g1.nc g2.nc
for i in 1 2; do tnsr create arange $((2*i)) $((2*i+2)) | tnsr reshape - --axes time -o g$i.nc:time; done
for i in 1 2; do tnsr run-op -e 't[:, None] * y' t=g$i.nc:time y=g$i.nc:lat -o g$i.nc:v; done
tnsr run-op nanmean 'g?.nc:v[lat=20..70]' --axis time -o mean.nc:v
tnsr run-op -e 'x - mean(x, "time", true) + x.lat' x='g?.nc:v' -o anomaly.zarr:v
tnsr convert 'g?.nc[lat=near(25)]' --to zarr2 --compress blosc -o near.zarr
tnsr convert mean.nc --to csv
tnsr convert a.npy --chunks 1,4 --zarr-shards 2,8 -o sharded.zarr
tnsr convert 'i.npy[0]' --dtype i16 --compress zstd -o pages.tif
tnsr convert 'i.npy[:1]' --append -o grown.npy && tnsr convert i.npy --append -o grown.npy
tnsr create full 9 --shape '' --region '1:3,::2' -o sharded.zarr
tnsr convert w1=a.npy w2=s.npy b=var.npy --dtype f32 --to safetensors --max-file-size 300 -o model/
tnsr run-op --each -e 'w / 2' w=model/ --include 'w*' --keep-rest --rename 's/^w/v/' -o half/
tnsr run-op --each -e '{"{}": i8(w), "{}_max": max(w)}' w=model/ --exclude b -o quantised.npz
tnsr run-op --each --stack sum model/ --to json
tnsr run-op -e '{"low": min(a), "p": percentile(a, 90), "n": unique(i).size}' a=a.npy i=i.npy --to csv
tnsr run-op -e 'einsum("ij,kj", sort(a), pad(a, [[1, 0], [0, 0]], "edge"))[[2, 0]]' a=a.npy -o e.npy
tnsr run-op -e 'median(sliding_window_view(resample(a, [9, 9]), 3, 0), -1)' a=a.npy -o w.npy
tnsr run-op -e 'bincount(i[i > 0])' i=i.npy --to tsv
for k in 1 0; do tnsr run-op mean a.npy --axis 0 --shard $k/2 -o shared.npy; done
printf 'day;temp\nMonday;3,5\n' | tnsr convert -:temp --from csv --to json
tnsr convert 'a.npy[:2]' --range 1%,99% -o range.png
tnsr info model/ half/ --table --stats --sort name
tnsr info anomaly.zarr near.zarr sharded.zarr pages.tif g1.nc --json
tnsr info model/ --field name,dtype,shape
tnsr diff half/ model/ --rename s/v/w/ --table # 1
tnsr diff g1.nc g2.nc --attrs --json # 1
tnsr show a.npy --hist --bins 4 --range -1,1
tnsr convert model/ -o half/ # 3
"""}


@pytest.fixture(scope="module", params=RELEASES)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def release(version, tmp_path_factory):
    """The release's source, with its program and library in build/."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASES[version]], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy has no git history with {RELEASES[version]}")
    if version == "0.1.0" and subprocess.run(["pkg-config", "--max-version=1.10.99", "hdf5"]).returncode:
        pytest.skip("0.1.0 works only with libhdf5 1.10")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "x", "-C", folder], input=archive.stdout, check=True)
    subprocess.run(["make", "-s", "-C", folder, f"-j{os.cpu_count()}", "CFLAGS=-O0", "KERNEL_FLAGS="],
                   env={"PATH": os.environ["PATH"]}, check=True, stdout=subprocess.DEVNULL)
    return folder


def shell(build, command, folder):
    return subprocess.run(["bash", "-o", "pipefail", "-c", command], cwd=folder, capture_output=True,
                          text=True,
                          env={**os.environ, "PATH": f"{build}:{os.environ['PATH']}"})


def assert_keeps(new, old, where):
    """JSON may gain keys, a sum may be added up in another order, and netCDF names its writer's version."""
    if isinstance(old, dict):
        for key in old.keys() - {"_NCProperties"}:
            assert_keeps(new[key], old[key], (where, key))
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for item, before in zip(new, old):
            assert_keeps(item, before, where)
    else:
        assert new == (pytest.approx(old, 1e-6) if isinstance(old, float) else old), where


def test_its_commands_do_the_same(version, release, tmp_path):
    for side in "old", "new":
        (tmp_path / side).mkdir()
    script = "".join(text for since, text in SCRIPTS.items() if since <= version)
    for command in filter(None, script.splitlines()):
        old, new = shell(release / "build", command, tmp_path / "old"), shell(BUILD, command,
                                                                              tmp_path / "new")
        assert new.returncode == old.returncode == int(command.partition("#")[2] or 0), (command, new.stderr)
        if "--json" in command:
            assert_keeps(json.loads(new.stdout), json.loads(old.stdout), command)
        else:
            assert new.stdout == old.stdout, command
    names = sorted(os.listdir(tmp_path / "old"))
    assert sorted(os.listdir(tmp_path / "new")) == names
    for name in names:
        # The release judges what this build wrote, and this build what the release wrote.
        for build in release / "build", BUILD:
            spec = "@f8e4m3" * name.endswith(".bin")
            done = shell(build, f"tnsr diff new/{name}{spec} old/{name}{spec} --rtol 1e-6", tmp_path)
            assert done.returncode == 0, (name, done.stdout, done.stderr)
        described = [json.loads(shell(BUILD, f"tnsr info {name}{spec} --json", tmp_path / side).stdout)
                     for side in ("new", "old")]
        assert_keeps(*described, name)


def passes_its_tests(release, *arguments):
    """The release's own tests meet this build."""
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments],
                          cwd=release / "tests/judge", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]


def test_its_manual_and_cookbook_run_as_printed(release):
    passes_its_tests(release, "test_manual.py", "-k", "run_as_printed")


def test_its_flags_and_functions_are_all_there(release, tmp_path):
    def listed(build, command, pattern):
        return set(re.findall(pattern, shell(build, f"tnsr {command}", tmp_path).stdout, re.M))

    def extends(new, old):
        """A function may gain parameters at its end, and a parameter may gain a default."""
        new, old = new.split(", "), old.split(", ")
        return len(new) >= len(old) and all(a == b or a.startswith(b + "=") for a, b in zip(new, old))
    commands = listed(release / "build", "help", r"^  ([a-z-]+) ")
    assert len(commands) == 9
    for command, pattern in [("run-op --list", r"\w+\([^)\n]*(?=\) )"),
                             *((f"help {name}", r"(?:^ |,) (--?[a-z-]+)") for name in commands)]:
        now = listed(BUILD, command, pattern)
        for old in listed(release / "build", command, pattern):
            assert any(extends(new, old) for new in now), (command, old)


def test_its_files_in_every_dtype_and_layout_read(release, tmp_path):
    shutil.copy(release / "tests/compat/write.py", tmp_path)
    subprocess.run([sys.executable, "write.py", release / "build/tnsr", "files"], cwd=tmp_path, check=True)
    for ref, (dtype, layout, _) in json.loads((tmp_path / "expected.json").read_text()).items():
        described = json.loads(shell(BUILD, f"tnsr info {ref} --json", tmp_path).stdout)["tensors"][0]
        assert (described["dtype"], described["layout"]) == (dtype, layout), ref
        old, new = (shell(build, f"tnsr convert {ref} --dtype c128 | md5sum", tmp_path)
                    for build in (release / "build", BUILD))
        assert (new.returncode, new.stdout) == (0, old.stdout), ref


def test_programs_linked_to_its_library_run_on_this_one(version, release, tmp_path):
    env = {**os.environ, "LD_LIBRARY_PATH": BUILD, "LD_BIND_NOW": "1"}
    for name in ["tensor", "device"] + ["dlpack"] * (version >= "0.2.0"):
        program = tmp_path / name
        subprocess.run(["cc", "-std=gnu11", f"-I{release}/src/lib", f"{release}/tests/unit/{name}.c",
                        f"-L{release}/build", "-ltnsr", "-lcmocka", "-lm", "-o", program], check=True)
        assert f"{BUILD}/libtnsr.so.0" in subprocess.check_output(["ldd", program], env=env, text=True)
        subprocess.run([program], env=env, cwd=tmp_path, check=True)
    if version >= "0.2.0":
        passes_its_tests(release, "test_library.py")


def test_its_library_exports_nothing_that_this_one_lacks(release):
    old, new = (set(subprocess.check_output(["nm", "-D", "--defined-only", f"{build}/libtnsr.so.0"],
                                            text=True).split()[2::3]) for build in (release / "build", BUILD))
    assert len(old) > 50 and old <= new
