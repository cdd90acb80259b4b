"""What each model's calls ran, and the device time that this saved."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, BeforeValidator, Field

from ...store.reports.models import Basis
from ..errors import error_replies
from ..parameters import ChipPaging, TheStore, Word
from ..replies import Listing, listing

router = APIRouter(prefix="/v1/models", tags=["demand"], responses=error_replies(422, 503))

Calls = Annotated[int, BeforeValidator(round)]


class ModelFilters(ChipPaging):
    model: Word = ""


class SavingReply(BaseModel):
    calls: Calls
    default_us: float = Field(description="What these calls would have taken with the default config.")
    saved_us: float


class TallyReply(BaseModel):
    calls: Calls
    ran: dict[str, Calls] = Field(
        description="By `measured`, `estimate` or `stale` champion, `default`, `vendor` and `unknown`."
    )
    why_default: dict[str, Calls]
    savings: dict[Basis, SavingReply] = Field(
        description="Added up as calls are reported, from the latest race of the champion that they ran. "
        "`measured` is a race at the calls' own row count."
    )
    earlier_calls: Calls = Field(
        description="They ran a champion before this database added up savings, and are in none."
    )


class ModelReply(BaseModel):
    chip: str | None = Field(description="Null for a profile that names no chip, while no chip is known.")
    model: str | None = Field(description="Null for the processes and profiles that name none.")
    last_seen_at: datetime
    total: TallyReply
    daily: TallyReply = Field(description="For one day at today's rate, in which older calls count less.")


@router.get("")
def list_models(query: Annotated[ModelFilters, Query()], store: TheStore) -> Listing[ModelReply]:
    """An item for each model and chip, the most called today first."""
    page = store.models.page(query.window(), query.chip_name(), query.model or None)
    return listing(page, query, lambda report: ModelReply.model_validate(asdict(report)))
