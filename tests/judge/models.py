"""Checkpoints for the tests, written and read with NumPy alone."""
import json
import os
import struct

import numpy as np
from support import read, write

TYPES = {"F64": "f8", "F32": "f4", "F16": "f2", "I64": "i8", "I8": "i1", "U8": "u1", "BOOL": "?",
         "I32": "i4", "BF16": "u2", "F8_E4M3": [("f8e4m3", "u1")]}


def bf16(values):
    """Rounded to nearest even. Here u16 stands for bf16."""
    bits = np.array(values, "f4").view("u4")
    return ((bits + 0x7fff + (bits >> 16 & 1)) >> 16).astype("u2")


def widened(values):
    return (values.astype("u4") << 16).view("f4") if values.dtype == "u2" else values


def save_file(path, tensors, metadata=None):
    header, data = {"__metadata__": metadata} if metadata else {}, []
    offset = 0
    for name, values in tensors.items():
        values = np.asarray(values)
        kind = next(key for key, code in TYPES.items() if values.dtype == code)
        header[name] = {"dtype": kind, "shape": values.shape,
                        "data_offsets": [offset, offset + values.nbytes]}
        offset += values.nbytes
        data.append(values.tobytes())
    text = json.dumps(header).encode()
    return write(path, struct.pack("<Q", len(text)) + text + b"".join(data))


def load_file(path):
    data = read(path)
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    metadata = header.pop("__metadata__", {})
    return {name: np.frombuffer(data[start:][slice(*item["data_offsets"])],
                                TYPES[item["dtype"]]).reshape(item["shape"])
            for name, item in header.items()}, metadata


def configuration(folder):
    return json.loads(read(f"{folder}/config.json"))


def save_checkpoint(folder, tensors, shards=2, **settings):
    os.mkdir(folder)
    write(f"{folder}/config.json", json.dumps({"dtype": "bfloat16", **settings}))
    places = {name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file(f"{folder}/{file}", {name: tensors[name] for name in tensors if places[name] == file},
                  {"format": "pt", "origin": folder})
    write(f"{folder}/model.safetensors.index.json", json.dumps({"weight_map": places}))
    return folder + "/"


def load_checkpoint(folder):
    index = f"{folder}/model.safetensors.index.json"
    if not os.path.exists(index):
        return load_file(f"{folder}/model.safetensors")[0]
    places = json.loads(read(index))["weight_map"]
    files = {file: load_file(f"{folder}/{file}")[0] for file in set(places.values())}
    assert sum(map(len, files.values())) == len(places)
    return {name: files[file][name] for name, file in places.items()}


def model(seed=0, width=8):
    rng = np.random.default_rng(seed)
    shapes = {"q": (width, width), "norm": width}
    tensors = {f"layers.{i}.{part}.weight": bf16(rng.standard_normal(shapes[part]))
               for i in (0, 2, 10) for part in shapes}
    return {**tensors, "steps": np.int64([seed, 3])}


def gguf(tensors, keys=b"", key_count=0, version=3):
    head, data = struct.pack("<4sIQQ", b"GGUF", version, len(tensors), key_count) + keys, b""
    for name, kind, shape, stored in tensors:
        head += text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], kind, len(data))
        data += stored + bytes(-len(stored) % 32)
    return head + bytes(-len(head) % 32) + data


def text(string):
    return struct.pack("<Q", len(string)) + string.encode()
