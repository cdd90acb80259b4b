"""Reading a post of demand. Items are checked one by one, so that a bad one does not cost the rest."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, StrictBool, StrictInt, ValidationError

from ..core.calls import Call, call_text, ensure_valid
from ..core.catalogue import spec_of
from ..core.chips import chip_name
from ..core.config import Config
from ..core.errors import InputError, quoted
from ..core.row_ranges import RowRange
from ..core.target import Toolchain
from ..core.usage import ConfigFailure, Post, Ran, Usage, Why, model_name
from ..core.workload import MAX_ROWS, Workload
from .parameters import MAX_INTEGER, Parameters, Word

MAX_ITEMS = 1000
MAX_REFUSAL_LENGTH = 500
_REMEMBERED_WORKLOADS = 16384
_REMEMBERED_CALLS = 2048

Accepted = TypeVar("Accepted")
ListName = Literal["workloads", "failures"]
Setting = StrictBool | Annotated[StrictInt, Field(ge=-MAX_INTEGER, le=MAX_INTEGER)] | Word
Settings = Annotated[dict[Word, Setting], Field(max_length=64)]
Create = Callable[[str, object, Any, dict[str, Any]], Workload]

_RAN: dict[str | None, Ran] = {word: word for word in get_args(Ran)}
_WHY: dict[str | None, Why] = {word: word for word in get_args(Why)}


class PostedWorkload(BaseModel):
    model_config = ConfigDict(extra="forbid")

    op: Word = Field(examples=["rms_norm"])
    dtype: Word = Field(examples=["fp16"])
    shape: tuple[StrictInt, StrictInt] | Word = Field(examples=[[4096, 1024]])
    attrs: Settings = {}

    def workload(self) -> Workload:
        return Workload.create(self.op, self.dtype, self.shape, self.attrs)


class PostedCalls(PostedWorkload):
    calls: StrictInt = Field(ge=1, description="Since the client's last post, tuned or not.")
    rows: tuple[StrictInt, StrictInt] | None = Field(
        default=None,
        description="The least and the most rows of the calls, within a factor of 2 of those of `shape`. "
        "Without it, every call had exactly that shape.",
    )
    kernel_hash: Word | None = Field(default=None, description="Of the client's source of this operator.")
    ran: Word | None = Field(
        default=None, description=f"What the calls ran: {', '.join(get_args(Ran))}. Another word is ignored."
    )
    why: Word | None = Field(
        default=None, description=f"Why the default ran: {', '.join(get_args(Why))}. Another word is ignored."
    )
    call: dict[str, Any] | None = Field(
        default=None, description="Describes a call of a decorated function, which the server need not know."
    )


class PostedFailure(PostedWorkload):
    config: Settings
    reason: str


class PostedToolchain(Parameters):
    triton: Word = Field(min_length=1, examples=["3.2.0"])
    cann: Word | None = None
    compiler: Word | None = None


class DemandPost(Parameters):
    chip: Word = Field(examples=["Ascend910_9382"])
    workloads: list[SkipValidation[PostedCalls]] = Field(default=[], max_length=MAX_ITEMS)
    failures: list[SkipValidation[PostedFailure]] = Field(
        default=[], max_length=MAX_ITEMS, description="Served configs that did not compile on the client."
    )
    model: Word | None = None
    toolchain: PostedToolchain | None = None
    sender: str | None = Field(
        default=None, pattern=r"^[!-~]{1,64}$", description="A name that no other process uses."
    )
    sequence: StrictInt | None = Field(
        default=None,
        ge=0,
        le=MAX_INTEGER,
        description="With `sender`. A post counts only if this is higher than in the sender's earlier posts.",
    )
    last: StrictBool = Field(
        default=False, description="The sender is ending and cannot post again, so a busy server makes room."
    )


class Refusal(BaseModel):
    field: ListName
    index: int = Field(description="The item's place in that list, from 0.")
    reason: str


class PostReader:
    def __init__(self, posted: DemandPost) -> None:
        if (posted.sender is None) != (posted.sequence is None):
            raise InputError("give `sender` and `sequence` together, or neither")
        self._posted = posted
        self._chip, self._model = chip_name(posted.chip), model_name(posted.model or "")
        self._calls: dict[Workload, Call] = {}
        self.refused: list[Refusal] = []
        self.usages = self._accept("workloads", posted.workloads, self._usage)
        """By their places in the post."""

    def post(self, create: Create) -> Post:
        """`create` makes a failure's workload, unless this post describes its operator."""
        posted, described = self._posted, {workload.op for workload in self._calls}

        def failure(item: object) -> ConfigFailure:
            one = PostedFailure.model_validate(item)
            make = Workload.named if one.op in described else create
            return ConfigFailure(
                make(one.op, one.dtype, one.shape, one.attrs), Config(one.config), one.reason
            )

        failures = list(self._accept("failures", posted.failures, failure).values())
        tools = posted.toolchain
        toolchain = Toolchain(tools.triton, tools.cann or None, tools.compiler or None) if tools else None
        usages, sequence = list(self.usages.values()), posted.sequence or 0
        return Post(
            self._chip, usages, failures, self._model, toolchain, self._calls, posted.sender, sequence
        )

    def _accept(
        self, field: ListName, items: Sequence[object], read: Callable[[object], Accepted]
    ) -> dict[int, Accepted]:
        accepted = {}
        for index, item in enumerate(items):
            try:
                accepted[index] = read(item)
            except (InputError, ValidationError) as error:
                self.refused.append(
                    Refusal(field=field, index=index, reason=_reason(error)[:MAX_REFUSAL_LENGTH])
                )
        return accepted

    def _usage(self, item: object) -> Usage:
        one = PostedCalls.model_validate(item)
        attrs = one.attrs
        workload = _workload(one.call is not None, one.op, one.dtype, one.shape, *attrs, *attrs.values())
        if one.rows:
            _ensure_near(workload, one.rows)
        if one.call is not None:
            _ensure_valid(call_text(one.call))
            self._calls[workload] = one.call
        ran = _RAN.get(one.ran)
        why = _WHY.get(one.why) if ran == "default" else None
        return Usage(workload, one.calls, 0, 0.0, one.kernel_hash or None, ran, why, one.rows)


@lru_cache(_REMEMBERED_WORKLOADS, typed=True)
def _workload(is_described: bool, op: str, dtype: str, shape: Any, *names_and_values: Any) -> Workload:
    """A fleet posts the same few again and again. Values are arguments, so that 1 and True stay apart."""
    half = len(names_and_values) // 2
    attrs = dict(zip(names_and_values[:half], names_and_values[half:], strict=True))
    if not is_described:
        return Workload.create(op, dtype, shape, attrs)
    return Workload.of(spec_of(op, import_plugins=True).for_a_described_call(), dtype, shape, attrs)


def _ensure_near(workload: Workload, rows: RowRange) -> None:
    """A wider range would have a night tune far more than one item stands for."""
    (least, most), own = rows, workload.rows
    if not own <= 2 * least <= 2 * most <= 4 * own or most > MAX_ROWS:
        raise InputError(f"`rows` must be the least and then the most, both within a factor of 2 of {own}")
    if workload.attrs and (multiple := workload.row_multiple) > 1 and (least % multiple or most % multiple):
        raise InputError(f"`rows` must be multiples of {multiple}")


@lru_cache(_REMEMBERED_CALLS)
def _ensure_valid(description: str) -> None:
    ensure_valid(json.loads(description))


def _reason(error: InputError | ValidationError) -> str:
    if isinstance(error, InputError):
        return str(error)
    problem = error.errors()[0]
    return f"{quoted(problem['loc'][0])}: {problem['msg']}" if problem["loc"] else "it must be a JSON object"
