"""Made-up model profiles, laid out as the profilers write them."""

import csv
import io
import sqlite3
from contextlib import closing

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


def write_database(path, rows):
    """Each launch is followed by a task that computes nothing, as an event's does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    texts = "name, opType, inputShapes, inputDataTypes, inputFormats, outputShapes, outputDataTypes"
    ids = {}
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"""
            CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value TEXT);
            CREATE TABLE TASK (startNs INTEGER, endNs INTEGER, globalTaskId INTEGER);
            CREATE TABLE COMPUTE_TASK_INFO (globalTaskId INTEGER PRIMARY KEY, {texts});
        """)
        for number, (name, kind, start, duration, *tensors) in enumerate(rows):
            began = int(start.replace(".", ""))
            ended = began + round(float(duration) * 1000)
            database.executemany(
                "INSERT INTO TASK VALUES (?, ?, ?)",
                [(began, ended, 2 * number), (began, ended, 2 * number + 1)],
            )
            known = [ids.setdefault(text, len(ids)) for text in (name, kind, *tensors)]
            database.execute(f"INSERT INTO COMPUTE_TASK_INFO VALUES (?{', ?' * 7})", [2 * number, *known])
        database.executemany("INSERT INTO STRING_IDS (value, id) VALUES (?, ?)", ids.items())
    return path


def _cells(tensors):
    if not tensors:
        return "N/A", "N/A"
    dtypes, _, shapes = zip(*(tensor.partition(":") for tensor in tensors.split()), strict=True)
    return f'"{";".join(shapes)}"', ";".join(_DTYPES.get(dtype, dtype) for dtype in dtypes)
