"""The benchmarks' random inputs, each made when it is first needed."""
import json
import os
from functools import partial
from typing import Any, Callable, Optional

import h5py
import numpy as np

RNG = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return RNG.standard_normal(shape, "f")


def stored(name: str) -> Any:
    return np.load(need(name + ".npy"), mmap_mode="r")


def halved(name: str) -> Any:
    return stored(name).astype("e")


def hdf5(data: Callable[[], Any], chunks: Optional[tuple[int, ...]], repeats: int = 1,
         **options: Any) -> Callable[[str], None]:
    def write(path: str) -> None:
        values = data()
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset("data", (repeats * len(values), *values.shape[1:]),
                                          values.dtype, chunks=chunks or values.shape, **options)
            dataset[:len(values)] = values
            for i in range(dataset.id.get_num_chunks() if repeats > 1 else 0):
                first, *rest = dataset.id.get_chunk_info(i).chunk_offset
                coded = dataset.id.read_direct_chunk((first, *rest))[1]
                for copy in range(1, repeats):
                    dataset.id.write_direct_chunk((first + copy * len(values), *rest), coded)
    return write


def virtual(path: str) -> None:
    layout = h5py.VirtualLayout((64, 1024, 1024), "u2")
    for i in range(4):
        frames = slice(16 * i, 16 * i + 16)
        hdf5(lambda: stored("counts")[frames], (1, 512, 1024), **GZIP)(f"counts-{i}.h5")
        layout[frames] = h5py.VirtualSource(f"counts-{i}.h5", "data", (16, 1024, 1024))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("data", layout)


def llama_shapes(layers: int = 16) -> dict[str, tuple[int, ...]]:
    width, inner, tokens = 1024, 2816, 16000
    parts = {**{f"self_attn.{name}_proj": (width, width) for name in "qkvo"}, "mlp.gate_proj": (inner, width),
             "mlp.up_proj": (inner, width), "mlp.down_proj": (width, inner), "input_layernorm": (width,),
             "post_attention_layernorm": (width,)}
    return {"model.embed_tokens": (tokens, width),
            **{f"model.layers.{i}.{name}": shape for i in range(layers) for name, shape in parts.items()},
            "model.norm": (width,), "lm_head": (tokens, width)}


def checkpoint(path: str) -> None:
    import ml_dtypes
    from safetensors.numpy import save_file
    shapes, places = list(llama_shapes().items()), {}
    os.mkdir(path)
    for shard in range(3):
        file = f"model-{shard + 1:05}-of-00003.safetensors"
        tensors = {name + ".weight": normal(*shape).astype(ml_dtypes.bfloat16)
                   for name, shape in shapes[49 * shard:49 * shard + 49]}
        save_file(tensors, f"{path}/{file}", {"format": "pt"})
        places.update(dict.fromkeys(tensors, file))
    with open(f"{path}/model.safetensors.index.json", "w") as index:
        json.dump({"weight_map": places}, index)


def safetensors(tensors: Callable[[], dict[str, Any]]) -> Callable[[str], None]:
    def write(path: str) -> None:
        from safetensors.numpy import save_file
        save_file(tensors(), path)
    return write


def adapter() -> dict[str, Any]:
    return {f"{name}.lora_{part}.weight": normal(*own) / 8
            for name, shape in llama_shapes().items() if "proj" in name
            for part, own in (("A", (16, shape[1])), ("B", (shape[0], 16)))}


def fp8_checkpoint(layers: int, path: str) -> None:
    """A file for each four layers, whose matrices have a scale for each block of 128x128."""
    import ml_dtypes
    from safetensors.numpy import save_file
    shapes, places = list(llama_shapes(layers).items()), {}
    os.mkdir(path)
    for first in range(0, len(shapes), 37):
        tensors, file = {}, f"model-{first:05}.safetensors"
        for name, shape in shapes[first:first + 37]:
            tensors[name + ".weight"] = (60 * normal(*shape)).astype(ml_dtypes.float8_e4m3fn
                                                                     if "proj" in name
                                                                     else ml_dtypes.bfloat16)
            if "proj" in name:
                tensors[name + ".weight_scale_inv"] = abs(normal(shape[0] // 128, shape[1] // 128)) / 3000
        save_file(tensors, f"{path}/{file}", {"format": "pt"})
        places.update(dict.fromkeys(tensors, file))
    settings = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    for name, content in ("model.safetensors.index", {"weight_map": places}), ("config", settings):
        with open(f"{path}/{name}.json", "w") as text:
            json.dump(content, text)


def gguf_f16(layers: int, path: str) -> None:
    import gguf
    writer, names = gguf.GGUFWriter(path, "llama"), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for key, value in dict(context_length=512, embedding_length=1024, block_count=layers,
                           feed_forward_length=2816,
                           head_count=16, layer_norm_rms_eps=1e-5).items():
        getattr(writer, "add_" + key)(value)
    for name, shape in llama_shapes(layers).items():
        shape = (8000, 1024) if shape[0] == 16000 else shape
        writer.add_tensor(names.get_name(name) + ".weight",
                          (normal(*shape) / 50).astype("f" if "norm" in name else "e"))
    finish_gguf(writer)


def finish_gguf(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_q4(path: str) -> None:
    import gguf
    blocks = RNG.integers(0, 256, (8192, 32, 144), "u1")
    blocks[..., :4] = (RNG.random((8192, 32, 2)) / 100).astype("e").view("u1")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("w", blocks.reshape(8192, -1), raw_dtype=gguf.GGMLQuantizationType.Q4_K)
    finish_gguf(writer)


def zarr_counts(path: str) -> None:
    import zarr
    zarr.create_array(path, data=np.array(stored("counts")), chunks=(1, 512, 1024),
                      compressors=zarr.codecs.ZstdCodec(level=1))


def bitshuffled(path: str) -> None:
    import hdf5plugin
    hdf5(lambda: stored("counts"), (1, 1024, 1024), **hdf5plugin.Bitshuffle())(path)


def photos(path: str) -> None:
    """Smooth patches with some grain, which code to about the size of a photograph."""
    from PIL import Image
    os.mkdir(path)
    for i in range(200):
        height, width = (int(side) for side in RNG.integers((330, 450), (420, 550)))
        patches = Image.fromarray(RNG.integers(30, 226, (24, 32, 3), "u1")).resize((width, height))
        pixels = (np.asarray(patches) + 8 * normal(height, width, 1)).clip(0, 255).astype("u1")
        Image.fromarray(pixels).save(f"{path}/{i:03}.jpg", quality=90)


def months(path: str) -> None:
    import netCDF4
    os.mkdir(path)
    lat, lon = np.arange(-89.5, 90), np.arange(0.5, 360)
    is_land = np.add.outer(np.sin(lat / 13), np.cos(lon / 21)) > 0.6
    for month in range(24):
        with netCDF4.Dataset(f"{path}/sst_{month:02}.nc", "w") as file:
            for name, values in ("time", np.arange(30.) + 30 * month), ("lat", lat), ("lon", lon):
                file.createDimension(name, None if name == "time" else len(values))
                file.createVariable(name, "f8", name)[:] = values
            sst = file.createVariable("sst", "i2", ("time", "lat", "lon"), zlib=True, fill_value=-32768)
            sst.scale_factor, sst.add_offset = np.float32(0.01), np.float32(15 + month / 8)
            sst[:] = np.ma.array(28 * np.cos(np.radians(lat))[:, None] + normal(30, 180, 360),
                                 mask=np.broadcast_to(is_land, (30, 180, 360)))


def days(path: str) -> None:
    import netCDF4
    with netCDF4.Dataset(path, "w") as file:
        for name, values, units in (("time", np.arange(3650.), "days since 2001-01-01"),
                                    ("lat", np.arange(-89., 90, 2), "degrees_north"),
                                    ("lon", np.arange(0., 360, 2), "degrees_east")):
            file.createDimension(name, None if name == "time" else len(values))
            file.createVariable(name, "f8", name)[:] = values
            file[name].units = units
        file.createVariable("t", "f4", ("time", "lat", "lon"))[:] = 280 + normal(3650, 90, 180)


def tiff_frames(path: str) -> None:
    import tifffile
    os.mkdir(path)
    for i, frame in enumerate(stored("counts").reshape(-1, 256, 256)):
        tifffile.imwrite(f"{path}/{i:04}.tif", frame, compression="zlib")


def json_rows(path: str) -> None:
    with open(path, "w") as file:
        json.dump(stored("rows").astype("d").round(6).tolist(), file)


def parquet_lists(path: str) -> None:
    import pyarrow
    import pyarrow.parquet
    values = np.ravel(stored("features"))
    lists = pyarrow.ListArray.from_arrays(np.arange(0, len(values) + 1, 256, "i4"), values)
    pyarrow.parquet.write_table(pyarrow.table({"e": lists}), path, row_group_size=20000)


def nifti_run(path: str) -> None:
    import nibabel
    values = 1000 + 200 * normal(96, 96, 40, 1) + 20 * normal(96, 96, 40, 120)
    nibabel.Nifti1Image(values.astype("i2"), np.diag([2, 2, 3, 1])).to_filename(path)


def rows_in_files(count: int, path: str) -> None:
    os.mkdir(path)
    for i in range(count):
        np.save(f"{path}/{i}.npy", normal(1, 256))


GZIP: dict[str, Any] = {"shuffle": True, "compression": "gzip", "compression_opts": 4}
ARRAYS: dict[str, Callable[[], Any]] = {
    "tiny": lambda: normal(2, 3),
    **{name: lambda: normal(8192, 8192) for name in "abc"},
    **{name: lambda: normal(4096, 4096) for name in "mn"},
    **{name + "16": partial(halved, name) for name in "mn"},
    "near": lambda: stored("a") * (1 + normal(8192, 8192) * 1e-5),
    "images": lambda: RNG.integers(0, 256, (64, 512, 512, 3), "u1"),
    "counts": lambda: RNG.poisson(100, (64, 1024, 1024)).astype("u2"),
    "q": lambda: normal(1000, 64),
    "e": lambda: normal(200000, 64),
    "features": lambda: (normal(200000, 256) * 0.97 ** np.arange(256, dtype="f")) @ normal(256, 256) / 16 + 1,
    "samples": lambda: normal(16 << 20),
    "ids": lambda: RNG.integers(0, 200000, 1000000),
    "bins": lambda: RNG.integers(0, 10000000, 20000000),
    "values": lambda: normal(32 << 20),
    "grid": lambda: normal(2000, 2000),
    "kernel": lambda: RNG.random((2000, 3000), "f"),
    "tokens": lambda: normal(8192, 1024),
    "weights": lambda: normal(1024, 1024) / 32,
    "u8": lambda: RNG.integers(0, 256, (8192, 8192), "u1"),
    "i16": lambda: RNG.integers(-9999, 9999, (8192, 8192), "i2"),
    "i8": lambda: RNG.integers(-128, 128, (2048, 2048), "i1"),
    "points": lambda: normal(16000000, 3),
    "fortran": lambda: stored("a").T,
    "big": lambda: stored("a").astype(">f"),
    "cube": lambda: stored("a").reshape(256, 512, 512),
    "batch": lambda: normal(10000, 16, 16),
    "rows": lambda: normal(1000000, 4),
    "picture": lambda: (np.indices((2048, 2048, 3)).sum(0) / 20 + 9 + normal(2048, 2048, 3)).astype("u1"),
    "a10": lambda: np.resize(stored("a"), (25905, 25905)),
    "b10": lambda: np.resize(stored("b"), (25905, 25905)),
    "counts10": lambda: np.tile(stored("counts"), (1, 10, 1)),
    "ids10": lambda: RNG.integers(0, 200000, 10000000),
    "values10": lambda: normal(320 << 20),
}
FILES: dict[str, Callable[[str], None]] = {
    "counts.h5": hdf5(lambda: stored("counts"), (1, 512, 1024), **GZIP),
    "counts10.h5": hdf5(lambda: stored("counts"), (1, 512, 1024), 10, **GZIP),
    "huge-chunk.h5": hdf5(lambda: stored("counts"), None, **GZIP),
    "tiny-chunks.h5": hdf5(lambda: normal(1000, 1600), (4, 4)),
    "virtual.h5": virtual,
    "base.model": checkpoint,
    "tuned.model": checkpoint,
    "lora.safetensors": safetensors(adapter),
    "many.safetensors": safetensors(lambda: {f"tensor.{i}": normal(16) for i in range(50000)}),
    "stored.npz": lambda path: np.savez(path, a=stored("a")),
    "q4.gguf": gguf_q4,
    "f16.gguf": partial(gguf_f16, 3),
    "f1610.gguf": partial(gguf_f16, 42),
    "fp8.model": partial(fp8_checkpoint, 11),
    "fp810.model": partial(fp8_checkpoint, 133),
    "counts.zarr": zarr_counts,
    "bitshuffle.h5": bitshuffled,
    "album.photos": photos,
    "months.series": months,
    "days.nc": days,
    "frames.series": tiff_frames,
    "files.series": partial(rows_in_files, 10000),
    "files10.series": partial(rows_in_files, 100000),
    "table.csv": lambda path: np.savetxt(path, normal(500000, 8), "%.6f", ","),
    "rows.csv": lambda path: np.savetxt(path, stored("rows"), "%.9g", ","),
    "rows.json": json_rows,
    "features.parquet": parquet_lists,
    "run.nii.gz": nifti_run,
    "deflated.npz": lambda path: np.savez_compressed(path, a=stored("counts")[:16], b=stored("counts")[48:]),
    "records.h5": hdf5(lambda: stored("counts").reshape(-1).view([("t", "u8"), ("x", "u2"), ("rest", "V6")]),
                       (65536,), **GZIP),
}


def need(path: str) -> str:
    """Makes the file if it is one of the inputs and is not there yet."""
    if not os.path.exists(path) and (path in FILES or path[:-4] in ARRAYS):
        unfinished = "unfinished-" + path
        if path in FILES:
            FILES[path](unfinished)
        else:
            np.save(unfinished, ARRAYS[path[:-4]]())
        os.rename(unfinished, path)
    return path
