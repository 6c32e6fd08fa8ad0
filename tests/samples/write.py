"""Writes a tiny file in each format that tnsr only reads. It needs the packages of `make test-clients`."""
import os

import gguf
import imagecodecs
import numpy as np
import onnx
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
