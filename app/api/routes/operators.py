"""The operators that this server knows."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from ...core.catalogue import specs
from ...core.values import Value

router = APIRouter(tags=["operators"])


class AttributeReply(BaseModel, from_attributes=True):
    name: str
    default: Value = Field(description="`same` stands for the workload's dtype.")
    help: str
    choices: list[Value] = Field(description="Empty where any value of the default's type will do.")


class OperatorReply(BaseModel, from_attributes=True):
    name: str
    summary: str
    dtypes: list[str]
    variants: list[str]
    attributes: list[AttributeReply]


class Catalogue(BaseModel):
    items: list[OperatorReply]
    total: int


@router.get("/v1/operators")
def list_operators() -> Catalogue:
    """The built-in operators and those of the server's plugins."""
    items = [OperatorReply.model_validate(spec) for spec in specs()]
    return Catalogue(items=items, total=len(items))
