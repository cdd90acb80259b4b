"""Where a model that an earlier release pickled looks for its norms' formula."""

from .recognition import Formula

LlamaFormula = Formula
