"""The configs that gave a wrong output, and lifting a ban."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import Field

from ...core.catalogue import canonical_name
from ..errors import error_replies
from ..overrides import Noted
from ..parameters import ChipPaging, Id, TheStore, Word
from ..replies import BanReply, Listing, listing
from ..security import require_admin
from .pins import seen_at_once

router = APIRouter(prefix="/v1/bans", tags=["champions"], responses=error_replies(422, 503))


class BanFilters(ChipPaging):
    op: Word = ""
    lifted: bool = Field(default=False, description="Lists the lifted bans in place of the others.")


@router.get("")
def list_bans(query: Annotated[BanFilters, Query()], store: TheStore) -> Listing[BanReply]:
    """Newest first."""
    found = store.bans.page(query.window(), query.chip_name(), canonical_name(query.op) or None, query.lifted)
    return listing(found, query, BanReply.of)


@router.post(
    "/{ban_id}/lift",
    dependencies=[Depends(require_admin), Depends(seen_at_once)],
    responses=error_replies(404),
)
def lift_ban(ban_id: Id, store: TheStore, body: Noted | None = None) -> BanReply:
    """Let tuning try the config again. Its retired champions are not served until a tuning checks them."""
    return BanReply.of(store.bans.lift(ban_id, (body or Noted()).note))
