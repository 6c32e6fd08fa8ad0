"""What a user would write instead of tnsr: one expert's script for each job.

Each runs as `python -c SCRIPT` in the data folder, and leaves its result in peer.npy, in peer.h5,
or on standard output as JSON.
"""

PRELUDE = """
import time
import numpy as np
def load(name): return np.load(name + '.npy', mmap_mode='r')
def writable(name): return np.load(name + '.npy', mmap_mode='c')
def save(x): np.save('peer.npy', x)
"""
# Ends a script that sets `started` after its imports.
STOP_CLOCK = "\nprint(time.perf_counter() - started)"

# Goes through a checkpoint a file at a time, and has change(file, name, tensor) work on each in place.
EACH_SHARD = """
os.mkdir('peer')
for file in sorted(os.listdir('base.model')):
    if file.endswith('.safetensors'):
        tensors = load_file('base.model/' + file)
        for name, tensor in tensors.items():
            change(file, name, tensor)
        save_file(tensors, 'peer/' + file, {'format': 'pt'})"""
TORCH = """
import functools, os, torch
from safetensors.torch import load_file, save_file
started = time.perf_counter()"""

OPENCV = "import cv2\nstarted = time.perf_counter(); "

SCRIPTS = {
    "start": "x = load('tiny'); print(list(x.shape))",
    "add": "save(load('a') + load('b'))",
    "fused": """
x = load('a') * load('b'); x += load('c'); np.tanh(x, out=x); x *= np.float32(0.5); save(x)""",
    "fused (numexpr)": """
import numexpr
save(numexpr.evaluate('tanh(a*b+c)*h', dict(a=load('a'), b=load('b'), c=load('c'),
                                            h=np.float32(0.5))))""",
    "cast": "save(load('a').astype(np.float16))",
    "transpose": "save(np.ascontiguousarray(load('a').T))",
    "images": """
x = load('images').transpose(0, 3, 1, 2).astype(np.float32, order='C')
mean, std = np.float32([[.485, .456, .406], [.229, .224, .225]])[:, :, None, None]
x *= 1 / (255 * std); x -= mean / std; save(x)""",
    "softmax": """
a = load('a'); x = a - a.max(1, keepdims=True); np.exp(x, out=x); x /= x.sum(1, keepdims=True)
save(x)""",
    "stats": """
a = load('a'); finite = int(np.count_nonzero(np.isfinite(a)))
print([float(v) for v in (a.min(), a.max(), a.mean(dtype='d'), a.std(), a.size - finite,
                          a.size - np.count_nonzero(a))])""",
    "diff": """
got, want = load('near').ravel(), load('a').ravel()
d = got - want; np.abs(d, out=d); size = np.abs(want); bad = d > size * 1e-3 + 1e-5
print([float(v) for v in (np.count_nonzero(bad), d.max(), np.fmax.reduce(d / size),
                          (d @ d / d.size) ** .5, got @ want / (got @ got) ** .5 / (want @ want) ** .5)])""",
    "gzip-mean": """
import h5py
save(h5py.File('counts.h5')['data'][...].mean(0).astype(np.float32))""",
    "gzip-write": """
import h5py
with h5py.File('peer.h5', 'w') as f:
    f.create_dataset('data', data=load('counts'), chunks=(1, 512, 1024), shuffle=True,
                     compression='gzip', compression_opts=4)""",
    "matmul": "save(load('m') @ load('n'))",
    "matmul-f16": "save((load('m16').astype('f') @ load('n16').astype('f')).astype(np.float16))",
    "search": """
s = load('q') @ load('e').T; s.partition(-10, 1); save(np.sort(s[:, -10:], 1)[:, ::-1])""",

    "stencil": """
started = time.perf_counter(); x = load('grid')
for _ in range(20):
    y = x[:-2, 1:-1] + x[2:, 1:-1]; y += x[1:-1, :-2]; y += x[1:-1, 2:]; y *= np.float32(0.25); x = y
save(x)""",
    "sinkhorn": """
started = time.perf_counter(); k = np.load('kernel.npy')
for _ in range(30):
    k /= k.sum(1, keepdims=True); k /= k.sum(0, keepdims=True)
save(k)""",
    "residual": """
import torch
started = time.perf_counter(); x, w = (torch.from_numpy(np.load(n)) for n in ('tokens.npy', 'weights.npy'))
y = torch.empty_like(x)
for _ in range(6):
    x.add_(torch.mm(x, w, out=y).relu_(), alpha=0.1)
save(x.numpy())""",
    "virtual-sum": """
import h5py
started = time.perf_counter(); frames = h5py.File('virtual.h5')['data']
total = np.zeros(frames.shape[1:], np.int64)
for first in range(0, len(frames), 8):
    total += frames[first:first + 8].sum(0, dtype=np.uint32)
save(total)""",
    "merge": TORCH + """
other = functools.lru_cache(1)(lambda file: load_file('tuned.model/' + file))
def change(file, name, a): a.lerp_(other(file)[name], 0.3)""" + EACH_SHARD,
    "lora": TORCH + """
lora = load_file('lora.safetensors')
def change(file, name, w):
    if (a := name.replace('.weight', '.lora_A.weight')) in lora:
        w.copy_(w.float().addmm_(lora[a.replace('lora_A', 'lora_B')], lora[a], alpha=2))""" + EACH_SHARD,
    "fp8": TORCH + """
os.mkdir('peer')
files = [file for file in sorted(os.listdir('fp8.model')) if file.endswith('.safetensors')]
for file in files:
    tensors = load_file('fp8.model/' + file)
    for name in [name for name in tensors if name.endswith('_scale_inv')]:
        s, w = tensors.pop(name), tensors[name[:-10]]
        blocks = w.float().view(len(s), 128, -1, 128).mul_(s[:, None, :, None])
        tensors[name[:-10]] = blocks.bfloat16().view(w.shape)
    save_file(tensors, 'peer/' + file, {'format': 'pt'})""",
    "many-tensors": """
from safetensors.numpy import load_file, save_file
started = time.perf_counter()
tensors = load_file('many.safetensors')
save_file({name: x.astype(np.float16) for name, x in tensors.items()}, 'peer.safetensors')""",
    "knn": """
import torch
started = time.perf_counter(); q, e = (torch.from_numpy(np.load(n)) for n in ('q.npy', 'e.npy'))
scores, ids = map(torch.cat, zip(*((part @ e.T).topk(10) for part in q.split(250))))
np.savez('peer.npz', ids=ids.numpy(), scores=scores.numpy())""",
    "gather": "started = time.perf_counter(); save(np.take(load('e'), load('ids'), 0))",
    "gather (PyTorch)": """
import torch
started = time.perf_counter(); e, ids = (torch.from_numpy(np.load(n)) for n in ('e.npy', 'ids.npy'))
save(e.index_select(0, ids).numpy())""",
    "median": """
started = time.perf_counter(); x = np.sort(load('counts'), 0)
middle = x[31].astype(np.float32); middle += x[32]; middle *= 0.5; save(middle)""",
    "quantile": """
started = time.perf_counter(); save(np.quantile(load('a'), [0.01, 0.5, 0.99]).astype(np.float32))""",
    "sort": "started = time.perf_counter(); x = np.load('values.npy'); x.sort(); save(x)",
    "compiled": """
import numba
@numba.njit('void(f4[::1], f4[::1], f4[::1], f4[::1])', parallel=True)
def fused(a, b, c, out):
    for i in numba.prange(len(a)):
        out[i] = max(a[i] * b[i] + c[i], np.float32(0)) * np.float32(0.5)
fused(*np.zeros((4, 99), 'f'))
started = time.perf_counter(); a, b, c = map(writable, 'abc'); out = np.empty(a.shape, 'f')
fused(a.ravel(), b.ravel(), c.ravel(), out.ravel()); save(out)""",
    "histogram": "started = time.perf_counter(); save(np.histogram(load('a'), 256, (-4, 4))[0])",
    "histogram (boost-histogram)": """
import boost_histogram as bh
started = time.perf_counter(); h = bh.Histogram(bh.axis.Regular(256, -4, 4), storage=bh.storage.Int64())
save(h.fill(load('a').ravel(), threads=0).view())""",
    "blur": OPENCV + "save(cv2.blur(load('a'), (5, 5), borderType=cv2.BORDER_REPLICATE))",
    "wide-blur": OPENCV + "save(cv2.blur(load('m'), (31, 31), borderType=cv2.BORDER_REPLICATE))",
    "gaussian": OPENCV + "save(cv2.GaussianBlur(load('a'), (25, 25), 3, borderType=cv2.BORDER_REFLECT))",
    "spectrogram": """
import scipy.fft
started = time.perf_counter(); frames = np.lib.stride_tricks.sliding_window_view(load('samples'), 1024)[::256]
save(abs(scipy.fft.rfft(frames * np.hanning(1024).astype('f'), workers=-1, overwrite_x=True)))""",
    "spectrogram (PyTorch)": """
import torch
started = time.perf_counter(); frames = torch.from_numpy(writable('samples')).unfold(0, 1024, 256)
save(torch.fft.rfft(frames * torch.hann_window(1024, False)).abs().numpy())""",
    "fft2": """
import scipy.fft
started = time.perf_counter(); save(abs(scipy.fft.rfft2(load('m'), workers=-1)))""",
    "fft2 (PyTorch)": """
import torch
started = time.perf_counter(); save(torch.fft.rfft2(torch.from_numpy(writable('m'))).abs().numpy())""",
    "pca": """
started = time.perf_counter(); e = load('features'); d = e - e.mean(0)
save(np.sqrt(np.linalg.eigvalsh(d.T @ d)[:-17:-1]))""",
    "lstsq": """
import torch
started = time.perf_counter(); e = torch.from_numpy(writable('features'))
save(torch.linalg.lstsq(e[:, 1:33], e[:, :1], driver='gels').solution[:, 0].numpy())""",
    "dequantise": """
import gguf
started = time.perf_counter(); tensor = gguf.GGUFReader('q4.gguf').tensors[0]
save(gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float16))""",
    "gram": "started = time.perf_counter(); m = load('m'); save(m @ m.T)",
    "zarr-mean": """
import tensorstore
started = time.perf_counter()
x = tensorstore.open({'driver': 'zarr3', 'kvstore': {'driver': 'file', 'path': 'counts.zarr'}}).result()
save(x.read().result().mean(0, np.float32))""",
    "zarr-mean (Dask)": """
import dask.array, zarr
started = time.perf_counter(); save(dask.array.from_zarr('counts.zarr').mean(0, np.float32).compute())""",
    "zarr-write": """
import zarr
started = time.perf_counter(); x = load('counts')
zarr.create_array('peer.zarr', shape=x.shape, dtype=x.dtype, chunks=(1, 512, 1024),
                  compressors=zarr.codecs.ZstdCodec(level=1))[...] = x""",
    "bitshuffle-sum": """
import h5py, hdf5plugin
started = time.perf_counter(); x = h5py.File('bitshuffle.h5')['data']
total = np.zeros(x.shape[1:], np.uint32)
for frame in x:
    total += frame
save(total)""",
    "months": """
import glob, netCDF4
started = time.perf_counter(); total, count = np.zeros((180, 360)), np.zeros((180, 360), int)
for path in sorted(glob.glob('months.series/*.nc')):
    with netCDF4.Dataset(path) as file:
        x = file['sst'][:]; total += x.filled(0).sum(0); count += x.count(0)
with np.errstate(invalid='ignore'):
    save((total / count).astype(np.float32))""",
    "months (xarray)": """
import dask.array, netCDF4, xarray
started = time.perf_counter()
save(xarray.open_mfdataset('months.series/*.nc').sst.mean('time').values)""",
    "frames": """
import glob, tifffile
started = time.perf_counter(); paths = glob.glob('frames.series/*.tif'); top = tifffile.imread(paths[0])
for path in paths[1:]:
    np.maximum(top, tifffile.imread(path), out=top)
save(top)""",
    "frames (at once)": """
import tifffile
started = time.perf_counter(); save(tifffile.imread('frames.series/*.tif', ioworkers=None).max(0))""",
    "photos": """
import glob
from PIL import Image
started = time.perf_counter(); paths = sorted(glob.glob('album.photos/*'))
batch = np.empty((len(paths), 3, 224, 224), np.float32)
for i, path in enumerate(paths):
    batch[i] = np.asarray(Image.open(path).resize((224, 224), Image.BILINEAR)).transpose(2, 0, 1)
save(batch)""",
    "photos (OpenCV)": """
import concurrent.futures, cv2, glob, os
started = time.perf_counter(); paths = sorted(glob.glob('album.photos/*'))
batch = np.empty((len(paths), 3, 224, 224), np.float32)
def shrink(i):
    small = cv2.resize(cv2.imread(paths[i], cv2.IMREAD_COLOR_RGB), (224, 224), interpolation=cv2.INTER_AREA)
    batch[i] = small.transpose(2, 0, 1)
with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    list(pool.map(shrink, range(len(paths))))
save(batch)""",
    "csv": "started = time.perf_counter(); save(np.loadtxt('table.csv', delimiter=','))",
    "csv (pandas)": """
import pandas
started = time.perf_counter(); save(pandas.read_csv('table.csv', header=None).to_numpy())""",
    "csv (polars)": """
import polars
started = time.perf_counter(); save(polars.read_csv('table.csv', has_header=False).to_numpy(order='c'))""",
    "parquet": """
import polars
started = time.perf_counter()
save(polars.read_parquet('features.parquet')['e'].list.to_array(256).to_numpy())""",
    "parquet (pyarrow)": """
import pyarrow.parquet
started = time.perf_counter(); e = pyarrow.parquet.read_table('features.parquet')['e'].combine_chunks()
save(e.values.to_numpy().reshape(len(e), -1))""",
    "nifti": """
import nibabel
started = time.perf_counter(); image = nibabel.load('run.nii.gz'); x = np.asarray(image.dataobj)
nibabel.Nifti1Image(x.mean(3, 'f') / x.std(3, 'f'), image.affine).to_filename('peer.nii')""",

    "u8": "x = load('u8').astype(np.uint16); x += load('u8')[::-1]; x //= 2; save(x.astype('u1'))",
    "i16": "x = load('i16') // 4; x *= 3; x += 7; save(x)",
    "inner-3": "save(load('points') * np.float32([1, 2, 3]))",
    "sum-inner-3": "save(load('points') @ np.ones(3, 'f'))",
    "fortran": "save(np.add(load('fortran'), load('b'), order='C'))",
    "big-endian": "save(load('big') + load('b'))",
    **{f"sum-axis-{axis}": f"save(load('cube').sum({axis}))" for axis in range(3)},
    "argmax-axis-0": "save(load('a').argmax(0))",
    "strided": "save(np.ascontiguousarray(load('a')[::2, ::3]))",
    "tiny-chunks": "import h5py; save(h5py.File('tiny-chunks.h5')['data'][...])",
    "huge-chunk": "import h5py; save(h5py.File('huge-chunk.h5')['data'][...].max(0))",
    "across-grain": "import h5py; save(h5py.File('counts.h5')['data'][:, 100:900, 5])",
    "permute-grain": """
import h5py; save(np.ascontiguousarray(h5py.File('counts.h5')['data'][...].transpose(1, 2, 0)))""",
    "batched": "x = load('batch'); save(x @ x)",
    "matvec": "save(load('a') @ load('b')[0])",
    "matmul-i8": "x = load('i8').astype('d'); save((x @ x).astype(np.int32))",
    "pipe": "x = load('a') * np.float32(2); x += 1; save(x.astype(np.float16))",
    "npz-read": "save(np.load('stored.npz')['a'].sum(0))",
    "npz-write": "np.savez_compressed('peer.npz', data=load('counts')[:8])",
    "tiff-write": """
import tifffile; tifffile.imwrite('peer.tif', load('counts')[:32], compression='zlib', maxworkers=99)""",
    "csv-read": "save(np.loadtxt('rows.csv', delimiter=','))",
    "png-write": "from PIL import Image; Image.fromarray(load('picture')).save('peer.png')",
    "json-read": "import json; save(np.array(json.load(open('rows.json'))))",
    "npz-inflate": "x = np.load('deflated.npz'); save(x['a'] + x['b'])",
    "field": "import h5py; save(h5py.File('records.h5')['data']['x'].max())",
    "cumsum": "save(np.cumsum(load('u8'), dtype=np.int64))",
    "sort-axis-0": "save(np.sort(load('m'), 0))",
    "bincount": "save(np.bincount(load('bins'), load('values')[:20000000]).astype('f'))",
    "searchsorted": "x = load('values')[:8000000]; save(np.searchsorted(np.sort(x[:100000]), x))",
    "csv-write": "np.savetxt('peer.csv', load('rows'), '%.9g', ','); save(load('rows'))",
}

# Peers that are programs, and are timed whole.
PROGRAMS = {
    "quantise": "llama-quantize --pure f16.gguf peer.gguf Q4_K 2",
    "time-mean": "cdo -s timmean days.nc peer.nc",
    "climatology": "cdo -s ymonmean days.nc peer.nc",
}
