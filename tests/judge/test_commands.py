"""create, info, diff, show and concat."""
import json
import resource

import numpy as np
import pytest
from support import close, fails, info, npy_bytes, result, run, same, sample


@pytest.mark.parametrize("words, want, dtype", [
    ("zeros --shape 2,3", np.zeros((2, 3)), "f4"), ("ones --shape= --dtype bool", True, "?"),
    ("full -2.5 --shape 2x1", [[-2.5], [-2.5]], "f4"), ("arange 4 --shape 2,2", [[0, 1], [2, 3]], "f4"),
    ("arange 5 0 -2 --dtype i8", [5, 3, 1], "i1"), ("arange 0 1 0.1 --dtype f64", np.arange(0, 1, 0.1), "d"),
    ("arange 9007199254740993 9007199254740995 --dtype i64", [2 ** 53 + 1, 2 ** 53 + 2], "i8"),
    ("linspace -1 2 7 --dtype f64", np.linspace(-1, 2, 7), "d"), ("linspace 3 9 1", [3], "f4"),
    ("eye 3", np.eye(3), "f4"), ("values [[1,2],[3,nan]]", [[1, 2], [3, np.nan]], "f4")])
def test_create(words, want, dtype):
    same(result("create", *words.split()), want, dtype)


def test_random_kinds_have_their_distributions():
    shape = "--shape", 400000
    normal = result("create", "normal", 3, 2, *shape)
    assert abs(normal.mean() - 3) < 0.02 and abs(normal.std() - 2) < 0.02
    assert abs((abs(normal - 3) > 4).mean() - 0.0455) < 0.002
    uniform = result("create", "uniform", *shape, "--dtype", "f16")
    assert uniform.min() >= 0 and uniform.max() < 1 and abs(uniform.mean(dtype="d") - 0.5) < 0.003
    values, counts = np.unique(result("create", "randint", -2, 3, *shape), return_counts=True)
    assert values.tolist() == [-2, -1, 0, 1, 2] and abs(counts - 80000).max() < 1500
    assert result("create", "randint", 0, 2 ** 64, *shape, "--dtype", "u64").max() > 0.99 * 2 ** 64


@pytest.mark.threads
@pytest.mark.parametrize("kind", ["uniform", "normal", "randint 0 1000"])
def test_a_seed_gives_the_same_numbers_however_it_is_split(kind):
    words = "create", *kind.split(), "--shape", "101,77", "--seed"
    whole = result(*words, 5)
    same(result(*words, 5, "--threads", 4, "--mem", "8K"), whole)
    for part, want in enumerate(np.array_split(whole, 3)):
        same(result(*words, 5, "--shard", f"{part}/3"), want)
    assert (result(*words, 6) != whole).mean() > 0.99


@pytest.mark.threads
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i8", "u8"])
def test_statistics_are_over_the_finite_values(dtype):
    x = sample(70001, dtype)
    if dtype[0] == "f":
        x += 1000
        x[[5, 9000]], x[7], x[8] = np.nan, -np.inf, 0
    stats = info("-", "--stats", "--mem", "64K", stdin=npy_bytes(x))[0]["stats"]
    finite = x[np.isfinite(x)]
    assert stats == {"min": finite.min().item(), "max": finite.max().item(),
                     "mean": pytest.approx(finite.astype("d").mean(), rel=1e-11),
                     "std": pytest.approx(finite.astype("d").std(), rel=1e-11),
                     "nan": np.isnan(x).sum(), "inf": np.isinf(x).sum(), "zeros": (x == 0).sum()}


def test_statistics_of_nothing():
    for x in np.zeros(0), np.full(3, np.nan):
        stats = info("-", "--stats", stdin=npy_bytes(x))[0]["stats"]
        assert [stats[key] for key in ("min", "max", "mean", "std", "nan")] == ["nan"] * 4 + [x.size]


def compare(got, want, *flags, code):
    np.save("got", got)
    np.save("want", want)
    return json.loads(run("diff", "got.npy", "want.npy", "--json", *flags, code=code).stdout)["tensors"][0]


@pytest.mark.parametrize("got, want, flags, equal", [
    (np.ones((1, 1000)), np.ones((1000, 1)), "", False), (np.ones(3), 1.0, "", False),
    ([np.nan], [np.nan], "--atol 9", False), ([np.nan], [np.nan], "--equal-nan", True),
    ([np.nan], [1.0], "--equal-nan", False), ([np.inf], [np.inf], "", True),
    ([1.0], [np.inf], "--rtol 1", False), ([1e-20], [5e-20], "--rtol 0.1", False),
    (np.uint8(3), np.uint8(4), "--atol 1", True), ([2 ** 53], [2 ** 53 + 1], "", False),
    ([2.0 ** 53], [2 ** 53 + 1], "", False), ([-1], np.array([2 ** 64 - 1], "u8"), "", False),
    (np.array([2 ** 63 + 1], "u8"), [2 ** 63 - 1], "--atol 2", True), ([0.0], [-0.0], "", True),
    (np.float16([1.5]), [1.5], "", True), (np.float32([0.1]), [0.1], "", False),
    ([1 + 1j], [1 - 1j], "", False), ([1 + 0j], [1], "", True), ([], [], "", True),
    ([2.0, 4], [1.0, 2], "--min-cosine 0.999", True), ([1.0, 0], [0.0, 1], "--min-cosine 0.5", False),
    ([1, np.nan], [1.0, 2], "--min-cosine 0.5", False), ([0.0], [1.0], "--min-cosine 0.5", False),
    ([2.0, 4], [1.0, 2], "--min-cosine 0.9 --atol 1", False)])
def test_diff_verdicts(got, want, flags, equal):
    assert compare(got, want, *flags.split(), code=0 if equal else 1)["equal"] == equal


@pytest.mark.threads
@pytest.mark.parametrize("order", "CF")
def test_diff_figures(order):
    want = sample((300, 400)).astype("d")
    got = want + sample((300, 400), seed=1) * 1e-3
    report = compare(got.copy(order), want, "--atol", 3e-3, "--rtol", 1e-4, "--mem", "200K", code=1)
    distance = abs(got - want)
    bad = distance > 3e-3 + 1e-4 * abs(want)
    assert report == {
        "name": None, "equal": False, "mismatches": bad.sum(), "first": np.argwhere(bad)[0].tolist(),
        "worst": list(divmod((distance * bad).argmax(), 400)), "max_abs": distance.max(),
        "max_rel": pytest.approx((distance / abs(want)).max()),
        "rmse": pytest.approx(np.sqrt((distance ** 2).mean())),
        "cosine": pytest.approx(np.sum(got * want) / np.linalg.norm(got) / np.linalg.norm(want), 1e-12)}


@pytest.mark.parametrize("x", [
    np.arange(24).reshape(2, 3, 4), np.arange(5000).reshape(50, 100), np.arange(90) - 5,
    np.arange(2000).reshape(10, 10, 20), np.array([True, False]), np.float32(0.1), np.zeros((2, 0)),
    np.array([1.5, -20.25, np.nan, 0]), np.array([1e-9, 2.5, -np.inf]), sample((30, 40)),
    sample((3, 9), "f8"), sample(4, "f2"), np.array([1 + 2.5j, -3 - 10j]), np.array([1e100, 1.25])])
def test_show_prints_what_numpy_prints(x):
    assert run("show", "-", stdin=npy_bytes(x)).stdout.decode() == f"{x}\n".replace(
        "0.10000000149011612", "0.1")


def test_show_all_and_pictures():
    x = np.arange(1200).reshape(30, 40)
    np.save("x", x)
    with np.printoptions(threshold=9999):
        assert run("show", "x.npy", "--all").stdout.decode() == f"{x}\n"
    y = sample(5000)
    lines = run("show", "-", "--hist", stdin=npy_bytes(y)).stdout.decode().splitlines()
    assert [int(line.split()[3]) for line in lines] == np.histogram(y, 20)[0].tolist()
    *rows, legend = run("show", "x.npy", "--heatmap").stdout.decode().splitlines()
    assert (len(rows), rows[0], rows[-1]) == (15, "." * 40, "@" * 40)
    assert legend.startswith("0 .") and legend.endswith("@ 1199")


@pytest.mark.parametrize("output", ["-", "out.npy", "out.h5"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concat_and_stack(axis, output):
    parts = [sample((3, 4, 5), seed=seed) for seed in range(3)]
    np.save("a", parts[0])
    np.savez("b.npz", b=parts[1])
    for flags, join in ([], np.concatenate), (["--stack"], np.stack):
        flags += ["--compress", "gzip"] if output == "out.h5" else []
        written = run("concat", "a.npy", "b.npz", "-", "--axis", axis, "-o", output, *flags,
                      stdin=npy_bytes(parts[2])).stdout
        same(result("convert", output, stdin=written), join(parts, axis))


def test_concat_takes_more_inputs_than_descriptors():
    names = [f"{i}.npy" for i in range(5000)]
    for i, name in enumerate(names):
        np.save(name, [i, -i])
    same(result("concat", *names, "--stack",
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))),
         np.arange(5000)[:, None] * [1, -1])


def test_shards_join_to_the_single_result():
    x = sample((23, 6))
    np.save("x", x)
    words = "run-op", "-e", "(x - mean(x, 0)) @ x[:6]", "x=x.npy"
    for part in range(11):
        run(*words, "--shard", "auto", "-o", "part-{shard}.h5",
            env={"SLURM_PROCID": str(part), "SLURM_NTASKS": "11"})
    run("concat", *[f"part-{part:02}.h5" for part in range(11)], "--virtual", "-o", "all.h5")
    close(result("convert", "all.h5"), result(*words), "f4")
    fails(2, "from 0 to 1", *words, "--shard", "2/2")
    fails(2, "not started by", *words, "--shard", "auto")
