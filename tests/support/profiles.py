"""Made-up model profiles, laid out as the profilers write them."""

import csv
import io

TENSOR_COLUMNS = ["Input Shapes", "Input Data Types", "Input Formats", "Output Shapes", "Output Data Types"]
OP_SUMMARY = ["Op Name", "OP Type", "Task Start Time(us)", "Task Duration(us)", *TENSOR_COLUMNS]
KERNEL_DETAILS = ["Name", "Type", "Start Time(us)", "Duration(us)", *TENSOR_COLUMNS]
_DTYPES = {"fp16": "FLOAT16", "bf16": "DT_BF16", "fp32": "FLOAT", "-": "DT_UNDEFINED"}


def launch(kind, inputs, outputs="", duration=10.5, start=1_700_000_000_000_000.125):
    """Tensors are written as `fp16:8,64 fp32:64`, with `-` for an absent one."""
    shapes, dtypes = _cells(inputs)
    formats = ";".join("ND" for _ in inputs.split())
    return [
        f"aclnnOp_{kind}",
        kind,
        f"{start:.3f}\t",
        str(duration),
        shapes,
        dtypes,
        formats,
        *_cells(outputs),
    ]


def as_csv(rows, header=OP_SUMMARY, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def write_profile(path, rows, header=OP_SUMMARY):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(as_csv(rows, header))
    return path


def _cells(tensors):
    if not tensors:
        return "N/A", "N/A"
    dtypes, _, shapes = zip(*(tensor.partition(":") for tensor in tensors.split()), strict=True)
    return f'"{";".join(shapes)}"', ";".join(_DTYPES.get(dtype, dtype) for dtype in dtypes)
