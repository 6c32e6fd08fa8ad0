"""Errors say where a value is, warnings are given where they are due, and hints lead somewhere."""
import re
import subprocess
import sys
import warnings
import zipfile

import h5py
import numpy as np
import pytest
from library import Failure, Tensor, made, options
from support import close, evaluate, fails, info, npy_bytes, result, run, same, sample, write


@pytest.mark.parametrize("words", [
    "convert x.npy", "convert x.npy --mem 64K --threads 3", "convert fortran.npy --mem 64K",
    "convert x.h5:g/w --mem 64K", "reshape x.npy --transpose --mem 64K", "concat small.npy x.npy",
    "convert x.npy --chunks 64,8 --to h5 --mem 64K", "convert - --mem 64K"])
def test_a_value_out_of_range_is_named_by_file_tensor_and_first_index(words):
    x = np.zeros((300, 200), "f4")
    x[150, 170], x[150, 190], x[151, 0], x[299, 1] = 90112, 1e6, 1e7, 1e8
    np.save("x", x)
    np.save("small", x[:5])
    np.save("fortran", np.asfortranarray(x))
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("g/w", data=x, chunks=(100, 10), compression="gzip")
    where = "at [0,151]: 10000000.0" if "transpose" in words else "at [150,170]: 90112.0"
    source = words.split()[2 if "concat" in words else 1].replace(":", ":/")
    done = fails(3, where + " does not fit f16", *words.split(), "--dtype", "f16", "-o", "out.npy",
                 stdin=npy_bytes(x))
    assert done.text.startswith(f"tnsr: {source}, for out.npy")


def test_failed_checks_in_expressions(device):
    x = np.ones((40, 500), "f4")
    x[7, 300:] = x[30] = 0
    np.save("x", x)
    words = "run-op", "x=x.npy", "--device", device, "--mem", "32K", "-o", "m.h5:y", "-e"
    fails(1, "x.npy, for m.h5:y: --check finite: the result holds nan at [7,300]", *words, "x / x",
          "--check", "finite")
    fails(3, "at [7,300]: -1.0 does not fit u8", *words, "sum(u8(x - 1), 0)")
    fails(3, "at [30,0]: -1.0 does not fit u8", *words, "u8(x - 1)[:8:-1, ::2]")
    fails(3, "negative power -1 at [7,300]", *words, "2 ** (i32(x) - 1)")


@pytest.mark.parametrize("words, want", [
    ("convert x.npy --dtype u8", [1, 70000]), ("run-op -e f16(x)*2 x=x.npy", [2, 140000]),
    ("convert x.csv@i8", [[1, 70000]]), ("run-op -e h*h h=h.npy", [1, 90000]),
    ("run-op -e x*1e38j x=x.npy --dtype c64", [1e38j, 7e42j])])
def test_the_hint_for_a_value_out_of_range_keeps_it(words, want):
    np.save("x", np.int32([1, 70000]))
    np.save("h", np.float16([1, 300]))
    write("x.csv", "1,70000\n")
    hint = fails(3, "out of range", *words.split(), "-o", "out.npy").text.splitlines()[-1]
    swap = re.search(r"write (@?\w+)\S* for (@?\w+)", hint)
    better = words.replace(swap[2], swap[1]) if swap else words + " " + re.search(r"--dtype \w+", hint)[0]
    np.testing.assert_allclose(result(*better.split()), want)
    for mode in re.findall(r"--overflow \w+", hint):
        run(*words.split(), *mode.split())


@pytest.mark.parametrize("words, hint, followed, want", [
    ("reshape x.npy --shape 4", "--resize", "reshape x.npy --shape 4 --resize", [0, 1, 2, 3]),
    ("convert x.bin", "FILE@f32", "convert x.bin@f32[:2]", [0, 1]),
    ("convert x.dat", "FILE@2x3xf32", "convert x.dat@2x3xf32[1]", [3, 4, 5]),
    ("convert v.npy", "FILE@f32", "convert v.npy@f32", [1]),
    ("convert m.npz:weigth", "'weight'", "convert m.npz:weight", [7]),
    ("run-op abs m.npz", "FILE:NAME", "run-op abs m.npz:weight", [7]),
    ("run-op summ x.npy", "'sum'", "run-op sum x.npy", 15),
    ("run-op -e x+y x=1", "y=FILE", "run-op -e x+y x=1 y=m.npz:weight", [8]),
    ("run-op -e x x.npy", "x=x.npy", "run-op -e x[0,1] x=x.npy", 1),
    ("run-op -e i**-i i=m.npz:weight", "f64(x) ** y", "run-op -e f64(i)**-(i-6) i=m.npz:weight", [1 / 7]),
    ("convert c.npy --dtype f32", "abs(x)", "run-op abs c.npy", [5]),
    ("concat c.npy m.npz:weight", "--dtype", "concat c.npy m.npz:weight --dtype c64", [3 + 4j, 7]),
    ("convert x.npy --dtype f4", "'f32'", "convert x.npy[0,1] --dtype f32", 1),
    ("reshape x.npy --layout hw", "FROM:hw", "reshape x.npy[:1,:1] --layout hw:hw", [[0]]),
    ("convert big.csv", "FILE@u64", "convert big.csv@u64", [[2 ** 63]]),
    ("convert two.tsv", "--from csv", "convert two.tsv --from csv", [[1, 5]]),
    ("create zeros", "--shape 2,3", "create zeros --shape 1", [0])])
def test_hints_can_be_followed(words, hint, followed, want):
    np.save("x", x := np.arange(6, dtype="f4").reshape(2, 3))
    np.save("v", np.float32([1]).view("V4"))
    np.save("c", np.complex64([3 + 4j]))
    np.savez("m", weight=[7], bias=[8])
    for name, data in ("x.bin", x.tobytes()), ("x.dat", x.tobytes()), ("big.csv", f"{2 ** 63}"), ("two.tsv",
                                                                                                  "1,5"):
        write(name, data)
    code = 3 if re.search(r"x\.dat|v\.npy|weigth|\*\*|csv|tsv", words) else 2
    fails(code, hint, *words.split(), "-o", "out.npy")
    assert result(*followed.split()).tolist() == want


@pytest.mark.parametrize("shape, axis",
                         [((3, 40001), 0), ((40001, 3), 1), ((40001, 3), 0), ((2, 300, 70), 1)])
def test_variance_about_a_large_mean(shape, axis, device):
    x = sample(shape, "f8") + 1e12
    want = (x - 1e12).var(axis)
    close(evaluate(f"var(x, {axis})", "--device", device, "--mem", "256K", x=x), want, "f8", 1e-9, 0)
    assert info("x.npy", "--stats")[0]["stats"]["std"] == pytest.approx((x - 1e12).std(), 1e-9)


def test_only_safe_filters_carry_over():
    # In a process of its own, as loading the plugin may turn subnormal numbers off.
    number, name, options = 32013, "zfp", (3, 0, 0, 1062232653)
    if subprocess.run([sys.executable, "-c", f"""if True:
            import h5py, numpy
            x = numpy.sin(numpy.arange(4096, dtype="f4")).reshape(64, 64)
            with h5py.File("p.h5", "w") as file:
                file.create_dataset("x", data=x, compression={number}, compression_opts={options})
            numpy.save("x", h5py.File("p.h5")["x"])"""], capture_output=True).returncode:
        pytest.skip(f"the {name} plugin is not installed")
    assert name in run("convert", "p.h5:/x", "--dtype", "f64", "-o", "o.h5", warns=True).text
    with h5py.File("o.h5") as new:
        same(new["x"][...], np.load("x.npy"), "f8")
        assert new["x"].compression == "gzip"
    np.save("tiny", np.float32([1e-40]))
    same(result("run-op", "-e", "tiny * 2 + x[0, 0] * 0", "x=p.h5", "tiny=tiny.npy"), np.load("tiny.npy") * 2)


@pytest.mark.plain
def test_a_count_of_channels_always_fits_its_shape():
    run("create", "ones", "--shape", "1,10,2,2", "-o", "x.npy")
    run("reshape", "x.npy", "--layout", "nchw:nc4hw4", "-o", "b.h5")
    fails(2, "do not fill the blocks", "reshape", "b.h5", "--channels", 1, "-o", "c.h5")
    for part, channels in enumerate([8, 2]):
        run("convert", "b.h5", "--shard", f"{part}/2", "-o", "{shard}.h5")
        same(result("reshape", f"{part}.h5", "--layout", "nchw"), np.ones((1, channels, 2, 2), "f4"))
    with h5py.File("b.h5", "r+") as file:
        file["data"].attrs["tnsr_channels"] = 1
    assert "does not fit" in run("reshape", "b.h5", "--channels", 10, "-o", "c.h5", warns=True).text
    Tensor(made("load", "c.h5", None))
    for ref, words, message in ("b.h5", [], "3: b.h5.*count of channels"), ("c.h5", ["device=bogus"], "2: "):
        with pytest.raises(Failure, match=message):
            made("load", ref, options(*words))


def test_messages_name_the_true_cause():
    with zipfile.ZipFile("log.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    fails(3, "save the spreadsheet as CSV", "info", "log.xlsx")
    write("x.bin", bytes(4))
    assert "--from raw" not in fails(2, "@", "convert", "x.bin", "--from", "raw").text.split("\n", 1)[-1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the header's version
        np.save("wide", np.zeros(1, [(f"f{i}", "u1") for i in range(4097)]))
    fails(3, "4096", "convert", "wide.npy:f0")
    with h5py.File("p.h5", "w") as target, h5py.File("l.h5", "w") as linking:
        target["x"], linking["x"] = [1.], h5py.ExternalLink("p.h5", "x")
    fails(3, "other file", "create", "ones", "--shape", 1, "--region", ":", "-o", "l.h5:x")
