"""Tensor files as torch and safetensors write and read them: oracle.py COMMAND ARGUMENT..."""

import collections
import json
import os
import random
import sys
import zipfile
from pathlib import Path


def save_every_half(file):
    import numpy
    from safetensors.numpy import save_file

    halves = numpy.arange(1 << 16, dtype=numpy.uint16).view(numpy.float16)
    with numpy.errstate(invalid="ignore"):
        save_file({"fp16": halves, "fp32": halves.astype(numpy.float32), "positions": numpy.arange(3)}, file)


def describe_tensors(file):
    from safetensors import safe_open

    with safe_open(file, "numpy") as tensors:
        print(sorted(tensors.metadata().items()))
        for name in sorted(tensors.keys()):
            print(name, tensors.get_tensor(name).tolist())


def save_roundings(file):
    """Every 16-bit number, every tie between two, and the ties' neighbours; and what torch rounds them to."""
    import torch
    from safetensors.torch import save_file

    tensors = {}
    for name, dtype in {"BF16": torch.bfloat16, "F16": torch.float16}.items():
        exact = torch.arange(1 << 15, dtype=torch.int16).view(dtype).double()
        ties = ((exact[:-1] + exact[1:]) / 2).float()
        values = torch.cat([exact.float(), ties, ties.nextafter(ties * 2), ties.nextafter(ties * 0)])
        values = values[values.to(dtype).isfinite() | values.isinf()]
        tensors[f"wide {name}"] = torch.cat([values, -values])
        tensors[name] = tensors[f"wide {name}"].to(dtype)
    save_file(tensors, file)


def random_view(chance, base):
    view = base.permute(chance.sample(range(base.dim()), base.dim()))
    return view[tuple(slice(chance.randrange(extent), None, chance.randint(1, 3)) for extent in view.shape)]


def awkward_tensors(large):
    import torch

    torch.manual_seed(0)
    chance = random.Random(0)
    base = torch.randn(5, 1, 7, 6)
    tagged = torch.randn(3)
    tagged.ds_id = 7
    tensors = collections.OrderedDict(
        plain=base,
        tied=base,
        offset=base[2:],
        expanded=torch.randn(4, 1).expand(2, 4, 3),
        scalar=torch.tensor(2.5),
        empty=torch.zeros(0, 3),
        bf16=torch.randn(3, 5).bfloat16().t(),
        fp16=torch.randn(9).half()[1::2],
        parameter=torch.nn.Parameter(torch.randn(2, 2)),
        tagged=tagged,
        positions=torch.arange(6).expand(1, -1),
        mask=torch.ones(3, 3).bool().tril().t(),
    )
    if large:
        tensors["이름"] = torch.randn(700, 1100).t()
        tensors["sparse rows"] = torch.randn(40, 9000).half()[:, 5:8]
        tensors |= {f"view {i}": random_view(chance, base) for i in range(40)}
    return tensors


def save_torch_files(folder):
    import torch
    from safetensors.torch import save_file

    os.chdir(folder)
    tensors = awkward_tensors(large=True)
    save_file({name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()}, "expected.safetensors")
    for protocol in (2, 5):
        torch.save(tensors, f"zip{protocol}.bin", pickle_protocol=protocol)
        torch.save(tensors, f"legacy{protocol}.bin", pickle_protocol=protocol, _use_new_zipfile_serialization=False)
    files = {name: f"pytorch_model-0000{i % 2 + 1}-of-00002.bin" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        torch.save({name: tensors[name] for name in files if files[name] == file}, file)
    Path("pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))

    # A sparse file: torch leaves room for the values, and the last ones are put in afterwards.
    with torch.serialization.skip_data():
        torch.save({"first": torch.empty((1 << 30) + 8), "last": torch.empty(2)}, "zip64.bin")
    reader = torch._C.PyTorchFileReader("zip64.bin")
    with open("zip64.bin", "r+b") as file:
        for record, skipped in ("data/0", 4 << 30), ("data/1", 0):
            file.seek(reader.get_record_offset(record) + skipped)
            file.write(torch.tensor([1.5, -2.0]).numpy().tobytes())


class Command:
    def __reduce__(self):
        return os.mkdir, (str(Path("ran").absolute()),)


def save_bad_torch_files(folder):
    import torch

    os.chdir(folder)
    tensors = awkward_tensors(large=False)
    torch.save(tensors, "zip.bin")
    torch.save(tensors, "legacy.bin", _use_new_zipfile_serialization=False)
    torch.save({"weight": Command()}, "command.bin")
    torch.save(torch.nn.Linear(2, 2), "module.bin")
    torch.save({"state_dict": tensors}, "nested.bin")
    torch.save({"weight": torch.eye(2).to_sparse()}, "sparse.bin")
    torch.save({"weight": torch.ones(2)._neg_view()}, "negated.bin")
    torch.save({"weight": torch.ones(2).to(torch.float8_e4m3fn)}, "fp8.bin")
    torch.save({1: torch.ones(2)}, "numbered.bin")
    tensors._metadata = Command()
    torch.save(tensors, "attribute.bin")
    with zipfile.ZipFile("zip.bin") as whole:
        entries = {name: whole.read(name) for name in whole.namelist()}
    for file, changes in {
        "deflated.bin": {},
        "big.bin": {"zip/byteorder": b"big"},
        "short.bin": {"zip/data/0": b"1234"},
        "absent.bin": {"zip/data/0": None},
        "other.bin": {"zip/data.pkl": None},
    }.items():
        with zipfile.ZipFile(file, "w", zipfile.ZIP_STORED if changes else zipfile.ZIP_DEFLATED) as archive:
            for name, contents in (entries | changes).items():
                if contents is not None:
                    archive.writestr(name, contents)


def save_vast_view(file):
    import torch

    torch.save({"vast": torch.ones(1).expand(1 << 48)}, file)


def load_models(*pairs):
    """For each folder and file: the model's dtype, whether its head is tied, and how it differs from the file."""
    import torch
    import transformers
    from safetensors.torch import load_file

    for folder, file in zip(pairs[::2], pairs[1::2], strict=True):
        family = getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
        model, report = family.from_pretrained(folder, output_loading_info=True)
        expected = load_file(file)
        wrong = [name for name, got in model.state_dict().items() if not torch.equal(got, expected[name].to(got.dtype))]
        tied = model.get_output_embeddings().weight is model.get_input_embeddings().weight
        print(model.dtype, "tied" if tied else "untied", wrong + sorted(report["missing_keys"]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
