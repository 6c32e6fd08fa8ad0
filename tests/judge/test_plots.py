"""Figures, judged by what Pillow sees in them and by the text that an XML parser finds."""
import subprocess
from xml.etree import ElementTree

import dated
import numpy as np
import pytest
from PIL import Image
from support import TNSR, fails, hollow, npy_bytes, run

SVG = "{http://www.w3.org/2000/svg}"


def pixels(*words, **options):
    run("show", *words, "-o", "figure.png", **options)
    return np.asarray(Image.open("figure.png").convert("RGB")).astype(int)


def ink(*words, **options):
    """Where the first line is, which is blue on a page of greys."""
    picture = pixels(*words, **options)
    return picture[..., 2] - picture[..., 0] > 50


def labels(*words):
    """Each text of the figure, with its x and y."""
    run("show", *words, "-o", "figure.svg")
    return {text.text: [float(place) for place in text.get("transform")[10:].split(")")[0].split()]
            for text in ElementTree.parse("figure.svg").iter(f"{SVG}text")}


@pytest.mark.parametrize("count, at",
                         [(3_000_001, 0), (3_000_001, 1_234_567), (3_000_001, 3_000_000), (5000, 999)])
@pytest.mark.parametrize("height", [9, -9])
def test_one_spike_is_drawn_where_it_is(count, at, height):
    y = np.zeros(count, "f4")
    y[at] = height
    line = ink("-", "--plot", stdin=npy_bytes(y))
    rows, columns = np.flatnonzero(line.any(1)), np.flatnonzero(line.any(0))
    assert np.ptp(rows) > 500
    tip = np.flatnonzero(line[rows[3 if height > 0 else -4]]).mean()
    assert abs(tip - (columns[0] + np.ptp(columns) * at / (count - 1))) < 4


@pytest.mark.parametrize("count", [100, 1_000_000])
def test_nan_is_a_gap(count):
    y = np.linspace(0, 1, count)
    y[count * 4 // 10:count * 6 // 10] = np.nan
    columns = np.flatnonzero(ink("-", "--plot", stdin=npy_bytes(y)).any(0))
    assert np.diff(columns).max() / np.ptp(columns) == pytest.approx(0.2, abs=0.02)


@pytest.mark.plain
@pytest.mark.slow
def test_a_long_series_takes_little_memory():
    hollow("y", 200_000_000)
    peak = subprocess.run(["/usr/bin/time", "-f%M", TNSR, "show", "y.npy", "--plot", "-o", "y.png"],
                          capture_output=True, check=True).stderr
    assert int(peak) < 64 * 1024


def test_names_and_titles_stay_text():
    title = '<b>"Größe" & 温度</b> ]]>'
    np.savez("log", **{"a<b": [1., 2], "R&D": [2., 1]})
    found = labels("log.npz:a<b", "log.npz:R&D", "--plot", "--title", title)
    assert {title, "a<b", "R&D"} <= set(found)


def test_columns_go_by_their_headers_and_against_another():
    with open("log.csv", "w") as file:
        file.write("step,train,test\n1000,3,4\n2000,2,3\n3000,1,2.5\n")
    found = labels("log.csv", "--plot", "--x", "log.csv:step")
    assert {"train", "test", "step"} <= set(found)
    assert found["1000"][0] < found["2000"][0] < found["3000"][0]


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_times_are_dates(calendar):
    dated.series(np.arange(-10, 8 * 365, 10.), calendar=calendar).to_netcdf("s.nc")
    found = labels("s.nc:v[lat=0, lon=0]", "--plot")
    assert found["2002"][0] < found["2004"][0] and any("(K)" in text for text in found)


@pytest.mark.parametrize("lat", [np.arange(-80., 81, 20), np.arange(80., -81, -20)])
@pytest.mark.parametrize("order", [("lat", "lon"), ("lon", "lat")])
def test_north_is_up_and_east_is_right(lat, order):
    lon = np.arange(0., 360, 30)
    values = (lat[:, None] > 0) * (lon < 180) * 1.0
    dated.series([0.], values=values[None], lat=lat, lon=lon).transpose("time", *order).to_netcdf("s.nc")
    light = pixels("s.nc:v[0]", "--heatmap").sum(-1)
    assert light[200, 300] > light[200, 800] + 100 and light[200, 800] == light[550, 300] == light[550, 800]
    found = labels("s.nc:v[0]", "--heatmap")
    assert found["40"][1] < found["-40"][1] and any("(K)" in text for text in found)


def test_a_matrix_without_coordinates_has_its_first_row_on_top():
    np.save("m", np.repeat([[1.], [0]], 2, 1))
    light = pixels("m.npy", "--heatmap").sum(-1)
    assert light[200, 500] > light[550, 500] + 100


def test_histograms_share_their_bins():
    a, b = np.random.default_rng(0).normal([[0], [3]], 1, (2, 1000))
    np.savez("m", a=a, b=b)
    text = run("show", "m.npz:a", "m.npz:b", "--hist", "--bins", 6).stdout.decode()
    counts = [[int(word) for word in line.split()[3:] if word.isdigit()]
              for line in text.splitlines() if " .. " in line]
    edges = np.histogram_bin_edges([a, b], 6)
    assert counts == np.transpose([np.histogram(x, edges)[0] for x in (a, b)]).tolist()


@pytest.mark.parametrize("kind", ["--plot", "--hist", "--heatmap"])
@pytest.mark.parametrize("values",
                         [[[2.]], [[2., 2], [2, 2]], [[np.nan, np.inf]], [[-1e308, 1e308]], [[5e-324, 0]]],
                         ids=str)
def test_degenerate_values_get_a_figure_with_finite_labels(kind, values):
    np.save("x", values)
    for flags in [], ["--log"]:
        found = labels("x.npy", kind, *flags)
        assert not {"nan", "-nan", "inf", "-inf"} & set(found) and np.isfinite(list(found.values())).all()
        assert ("no finite value" in " ".join(found)) == np.isnan(values).any() or flags
        assert run("show", "x.npy", kind, *flags).stdout


def test_unlike_coordinates_do_not_share_an_axis():
    dated.series([0., 1]).to_netcdf("a.nc")
    dated.series([0., 1], calendar="360_day").to_netcdf("b.nc")
    fails(3, "calendars differ", "show", "a.nc:v[:,0,0]", "b.nc:v[:,0,0]", "--plot", "-o", "f.png")
