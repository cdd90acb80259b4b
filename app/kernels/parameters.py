"""Telling a kernel's misspelt pointer from an optional tensor that the call lacks. Both would be None."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from ..core.errors import InputError
from .launch import Launch


def check_parameters(
    launches: Sequence[Launch], inputs: Collection[str], outputs: Collection[str], workspaces: Collection[str]
) -> None:
    """A misspelling leaves over both a parameter without a tensor, and a tensor without a parameter."""
    tensors = [*inputs, *outputs, *workspaces]
    taken = {name for launch in launches for name in launch.kernel.arg_names}
    unused = [tensor for tensor in tensors if f"{tensor}_ptr" not in taken]
    # A variant may well ignore an input, but not every input, and not an output.
    reads_nothing = all(tensor in unused for tensor in inputs)
    needed = [tensor for tensor in unused if tensor in outputs or (tensor in inputs and reads_nothing)]
    suspects = []
    for launch in launches:
        names = launch.kernel.arg_names
        for name in names:
            stem, _, kind = name.rpartition("_")
            if kind not in ("ptr", "stride") or stem in tensors or name in launch.values:
                continue
            if kind == "ptr":
                free = unused
            elif f"{stem}_ptr" in names:
                continue
            else:
                free = [one for one in tensors if f"{one}_ptr" in names and f"{one}_stride" not in names]
            if alike := [one for one in free if _is_misspelling(stem, one)]:
                raise _unbound([f"{name} of {launch.name}"], f"{alike[0]}_{kind}")
            # A subclass may fill an output by other means.
            if kind == "ptr" and type(launch) is Launch:
                suspects.append(f"{name} of {launch.name}")
    if suspects and needed:
        raise _unbound(suspects, f"{needed[0]}_ptr")


def _is_misspelling(stem: str, tensor: str) -> bool:
    """`scale2` is the sibling of `scale1`, and `dbias` the gradient of `bias`."""
    is_relative = stem.rstrip("0123456789") == tensor.rstrip("0123456789") or f"d{tensor}" == stem
    return not is_relative and bool(get_close_matches(stem.lower(), [tensor.lower()], cutoff=0.65))


def _unbound(parameters: list[str], meant: str) -> InputError:
    return InputError(
        f"the operator has no tensor for the parameter {' or '.join(parameters)}, "
        f"and offers {meant}, which is not taken; is one of them misspelt?"
    )
