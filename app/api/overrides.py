"""The bodies of pins, rollbacks and lifted bans. Commands apply them too, so this loads no FastAPI."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt

from ..store import Store
from ..store.champions.current import StoredChampion

_Word = Annotated[str, Field(max_length=200)]


class Noted(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    note: str | None = Field(default=None, max_length=500, description="Why, for the history.")


class Override(Noted):
    def apply(self, store: Store, champion_id: int) -> StoredChampion:
        return store.pins.unpin(champion_id, self.note)


class Pin(Override):
    config: dict[_Word, StrictBool | StrictInt | _Word] = Field(
        default={}, max_length=64, description="Changes to the champion's config, or a whole config."
    )

    def apply(self, store: Store, champion_id: int) -> StoredChampion:
        return store.pins.pin(champion_id, self.config, self.note)


class Rollback(Override):
    pin: bool = Field(default=True, description="Without a pin, the next tuning may undo the rollback.")

    def apply(self, store: Store, champion_id: int) -> StoredChampion:
        return store.pins.roll_back(champion_id, self.pin, self.note)


BY_ROUTE = {"pin": Pin, "unpin": Override, "rollback": Rollback}
