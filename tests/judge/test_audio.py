"""WAV and FLAC. SciPy judges the stored samples, and libsndfile, through soundfile, their meaning."""
import glob
import struct

import numpy as np
import pytest
from scipy.io import wavfile
from support import fails, info, read, refuses_each_truncation, result, run, same, sample, write

soundfile = pytest.importorskip("soundfile")


def sound(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape)


@pytest.mark.threads
@pytest.mark.parametrize("name, subtype, options", [
    *[("x.wav", subtype, {})
      for subtype in "PCM_U8 PCM_16 PCM_24 PCM_32 FLOAT DOUBLE ULAW IMA_ADPCM".split()],
    ("x.wav", "PCM_24", {"endian": "BIG"}), ("x.wav", "PCM_16", {"format": "RF64"}),
    ("x.wav", "FLOAT", {"format": "WAVEX"}), *[("x.flac", f"PCM_{bits}", {}) for bits in ("S8", 16, 24)]])
def test_both_ways(name, subtype, options):
    for shape in (1000,), (150000, 2):
        soundfile.write(name, sound(*shape), 22050, subtype, **options)
        want = soundfile.read(name)[0]
        np.testing.assert_array_equal(result("convert", name, "--mem", "2M"), want)
        np.testing.assert_array_equal(result("convert", "-[::-7]", stdin=read(name)), want[::-7])
        for copy in ["y.wav"] + ["y.flac"] * (subtype not in ("PCM_32", "FLOAT", "DOUBLE")):
            run("convert", name, "-o", copy)
            same(soundfile.read(copy)[0], want)
            assert soundfile.info(copy).samplerate == 22050
        assert soundfile.info("y.wav").subtype == {"ULAW": "PCM_16", "IMA_ADPCM": "PCM_16",
                                                   "PCM_S8": "PCM_U8"}.get(subtype, subtype)
    assert refuses_each_truncation(name, tries=8) == 8


@pytest.mark.parametrize("dtype", "u1 i2 i4 f4 f8".split())
@pytest.mark.filterwarnings("ignore:Chunk")
def test_stored_samples(dtype):
    np.save("x", x := sample((500, 3), dtype))
    wavfile.write("x.wav", 8000, x)
    same(result("convert", "x.wav", "--cf", "raw"), x)
    run("convert", "x.npy", "-o", "y.wav", "--attr", "sample_rate=8000")
    same(wavfile.read("y.wav")[1], x)
    assert run("convert", "x.wav", "--to", "wav").stdout == read("y.wav")


def test_the_rate_and_the_tags_follow():
    with soundfile.SoundFile("x.flac", "w", 48000, 2) as file:
        file.title = "A song"
        file.write(sound(999, 2))
    wavfile.write("other.wav", 8000, sound(999))
    for text, rate in [("mean(x, 1)", 48000), ("x[::3]", 16000), ("irfft(rfft(x[:, 0])) / 9", 48000),
                       ("mean(coarsen(x, 2, 0), -1)", 24000), ("x[:, 0] * y", 48000)]:
        run("run-op", "-e", text, "x=x.flac", *["y=other.wav"] * ("y" in text), "-o", "y.wav")
        assert (soundfile.info("y.wav").samplerate, soundfile.SoundFile("y.wav").title) == (rate,
                                                                                            "A song"), text
    run("concat", "x.flac", "x.flac", "-o", "y.flac")
    assert (soundfile.info("y.flac").frames, info("y.flac")[0]["attrs"]["sample_rate"]) == (1998, 48000)
    np.save("x", sound(9))
    for words in ["convert", "x.npy"], ["convert", "x.flac[::7]"], ["concat", "x.flac[:,0]", "other.wav"]:
        fails(2, "--attr sample_rate", *words, "-o", "z.wav")
    fails(2, "channels", "run-op", "-e", "x.T", "x=x.flac", "-o", "z.flac")
    run("run-op", "-e", "x / abs(x).max()", "x=other.wav", "-o", "y.flac")
    np.testing.assert_allclose(soundfile.read("y.flac")[0], sound(999) / abs(sound(999)).max(), atol=2 ** -23)
    fails(3, "from -1 to 1", "run-op", "-e", "x * 2", "x=other.wav", "-o", "z.flac")
    fails(3, "24 bits", "run-op", "-e", "i32(x * 1e9)", "x=other.wav", "-o", "z.flac")


def test_pipes_damage_and_loss():
    wavfile.write("x.wav", 8000, x := sample(100, "i2"))
    whole = read("x.wav")
    same(result("convert", "-", "--cf", "raw",
                stdin=whole[:4] + b"\xff" * 4 + whole[8:40] + b"\xff" * 4 + whole[44:]), x)
    fails(3, "beside its samples", "convert", write("x.wav", whole + b"cue " + struct.pack("<II", 4, 0)),
          "-o", "x.wav")
    soundfile.write("x.flac", sound(30000), 8000)
    whole = read("x.flac")
    fails(3, "x.flac", "convert",
          write("x.flac", whole[:20000] + bytes([whole[20000] ^ 1]) + whole[20001:]), "-o", "y.npy")


def test_public_files(shared):
    paths = glob.glob(f"{shared}/corpus-fields/scipy-scipy/*.wav")
    assert len(paths) == 4
    for path in paths:
        same(result("convert", path, "--cf", "raw"), wavfile.read(path)[1])
        np.testing.assert_array_equal(result("convert", path), soundfile.read(path)[0])
