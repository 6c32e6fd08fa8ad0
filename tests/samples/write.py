"""Writes a tiny file in each format or codec that tnsr only reads. It needs build/clients' packages."""
import bz2
import decimal
import lzma
import os

import gguf
import imagecodecs
import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
import torch

os.chdir(os.path.dirname(os.path.abspath(__file__)))
weight = np.array([[127, -2] * 16, [3, -127] * 16], "f4")  # which Q8_0 holds exactly

torch.save({"epoch": 3, "state_dict": {"net.weight": torch.from_numpy(weight)}}, "last.ckpt")

writer = gguf.GGUFWriter("model.gguf", "sample")
kind = gguf.GGMLQuantizationType.Q8_0
writer.add_tensor("weight", gguf.quants.quantize(weight, kind), raw_dtype=kind)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()

graph = onnx.helper.make_graph([], "sample", [], [], [onnx.numpy_helper.from_array(weight, "weight")])
onnx.save(onnx.helper.make_model(graph), "model.onnx")

imagecodecs.imwrite("grey.jpg", np.full((8, 8), 96, "u1"), optimize=True)

scipy.io.savemat("w.mat", {"weight": weight}, do_compression=True)
pq.write_table(pa.table({"weight": list(weight)}), "w.parquet", store_schema=False)
with lzma.open("w.npy.xz", "wb") as file:
    np.save(file, weight)
with bz2.open("w.jsonl.bz2", "wt") as file:
    file.writelines(f'{{"weight": {row.tolist()}}}\n' for row in weight)

# For the fuzzer: an encoding in each column.
table = pa.table({"a": [1, None, 7], "b": [True, False, None], "c": [[[1.5], [2]], None, [None, [3]]],
                  "d": [decimal.Decimal("1.5"), decimal.Decimal("-2.5"), None],
                  "e": pa.array([1, 1, 2], "uint8"),
                  "f": pa.array([1, None, 2], "timestamp[ns]")})
pq.write_table(table, "encodings.parquet", compression="none", store_schema=False, write_statistics=["a"],
               use_dictionary=["e"], data_page_version="2.0", use_deprecated_int96_timestamps=True,
               column_encoding={"a": "DELTA_BINARY_PACKED",
                                "c.list.element.list.element": "BYTE_STREAM_SPLIT",
                                "d": "DELTA_BYTE_ARRAY"})
