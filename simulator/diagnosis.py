"""The 400 for a block bound to another conversation, with its diagnosis sentence and header."""

from collections.abc import Sequence

from .binding import Rejection
from .errors import ApiError
from .request import REPORTING_BETA, Request

HEADER = "anthropic-thinking-prefix-mismatch"

# By fault: the sentence, and the header's `kind`, `pattern` and `sections`.
_DIAGNOSES = {
    "system": (
        "The `system` prompt differs from the one this block was created with.",
        "kind=system_changed; pattern=system_rerendered; sections=system",
    ),
    "tools": (
        "The `tools` list differs from the one this block was created with.",
        "kind=tools_changed; pattern=unknown; sections=tools",
    ),
    "predecessor_missing": (
        "The `thinking` block that preceded this one when it was created is missing from this "
        "request.",
        "kind=predecessor_missing; pattern=not_applicable",
    ),
    "predecessor_reordered": (
        "This block was created as the first `thinking` block after its prompt, but another one "
        "now precedes it",
        "kind=predecessor_reordered; pattern=not_applicable",
    ),
}


def refuse(request: Request, rejection: Rejection, original: Sequence[int] | None) -> ApiError:
    """`original` is the trail that the block was produced after, if it is still remembered."""
    sentences = [
        f"{rejection.placed.folded_path}: Invalid `signature` in `{rejection.placed.block['type']}`"
        " block. The block is bound to a different conversation. Remove the block, or set "
        '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
    ]
    if REPORTING_BETA not in request.betas:
        sentences.append(
            f"That setting requires the `{REPORTING_BETA}` value in the `anthropic-beta` header."
        )
    diagnosis = _DIAGNOSES.get(rejection.fault)
    if diagnosis is None and original is not None:
        diagnosis = _locate(rejection, original)
    if diagnosis is None:
        return ApiError(400, " ".join(sentences))
    return ApiError(400, " ".join([*sentences, diagnosis[0]]), headers={HEADER: diagnosis[1]})


def _locate(rejection: Rejection, original: Sequence[int]) -> tuple[str, str]:
    trail = rejection.trail
    shared = min(len(trail), len(original))
    index = next((i for i in range(shared) if trail[i] != original[i]), shared)
    path = [*rejection.paths, rejection.placed.folded_path][index]
    where = f"pattern=unknown; sections=messages; changed_validated={path}"
    if len(trail) < len(original):
        return (
            "Content that preceded this block when it was created is missing from this request, "
            f"starting at `{path.partition('.content')[0]}`.",
            f"kind=blocks_removed; {where}",
        )
    kind = "blocks_inserted" if len(trail) > len(original) else "blocks_modified"
    return (
        f"Content before this block differs from when it was created, first at `{path}`.",
        f"kind={kind}; {where}",
    )
