"""The operators that this server knows."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from ...core.catalogue import known_spec, specs
from ...core.values import Value
from ..errors import error_replies
from ..parameters import TheStore

router = APIRouter(tags=["operators"])

_DESCRIBED = "A user's function, known from its champions or the descriptions of its calls."


class AttributeReply(BaseModel, from_attributes=True):
    name: str
    default: Value = Field(description="`same` stands for the workload's dtype.")
    help: str
    choices: list[Value] = Field(description="Empty where any value of the default's type will do.")


class OperatorReply(BaseModel, from_attributes=True):
    name: str
    summary: str
    dtypes: list[str] = Field(description="Empty for a decorated function, which takes any.")
    variants: list[str]
    attributes: list[AttributeReply]


class Catalogue(BaseModel):
    items: list[OperatorReply]
    total: int


@router.get("/v1/operators", responses=error_replies(503))
def list_operators(store: TheStore) -> Catalogue:
    """The built-in operators, those of the server's plugins, and the decorated functions in the database."""
    items = [OperatorReply.model_validate(spec) for spec in specs()]
    items += [
        OperatorReply(name=name, summary=_DESCRIBED, dtypes=[], variants=[], attributes=[])
        for name in store.calls.operators()
        if known_spec(name) is None
    ]
    return Catalogue(items=items, total=len(items))
