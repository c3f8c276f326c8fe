import random

import pytest

from prefixwatch.core.fingerprints.columns import Blocks, both, positions
from prefixwatch.core.fingerprints.paths import Layout, block_path, find_thinking
from prefixwatch.core.fingerprints.records import (
    ASSISTANT,
    IGNORED,
    ROLE,
    STARTS_MESSAGE,
    SYSTEM,
    THINKING_KINDS,
    USER,
    Block,
    Kind,
    digest63,
    encode,
    prefix_digests,
)


def random_blocks(count):
    rng = random.Random(count)
    bits = rng.getrandbits
    return [
        Block(rng.choice(list(Kind)), bits(8), bits(32), rng.randbytes(5), bits(16), bits(64))
        for _ in range(count)
    ]


def messages(*listed):
    """Each as its role and then its kinds."""
    return Blocks.of(
        encode(
            Block(kind, role | (0 if index else STARTS_MESSAGE), 1, bytes(5), 0, 1)
            for role, *kinds in listed
            for index, kind in enumerate(kinds)
        )
    )


@pytest.mark.parametrize("count", [0, 1, 300])
def test_columns_agree_with_the_records(count):
    listed = random_blocks(count)
    blocks = Blocks.of(encode(listed))
    assert list(blocks) == [blocks[at] for at in range(-count, 0)] == listed
    assert list(blocks.between(2, 5) + blocks) == listed[2:5] + listed
    digests = [int.from_bytes(block.digest, "little") for block in listed]
    assert list(blocks.digests()) == digests
    assert list(blocks.digests_with_roles()) == [
        digest | (block.flags & ROLE) << 56 for digest, block in zip(digests, listed, strict=True)
    ]
    assert list(zip(blocks.orders(), blocks.extras(), strict=True)) == [
        (block.order, block.extra) for block in listed
    ]
    assert blocks.total_size() == sum(block.size for block in listed)
    assert positions(both(blocks.of_kind(THINKING_KINDS), blocks.flagged(IGNORED, 0))) == [
        at for at, b in enumerate(listed) if b.kind in THINKING_KINDS and not b.flags & IGNORED
    ]


def test_a_cut_record_is_refused():
    with pytest.raises(ValueError, match="middle of a record"):
        Blocks.of(encode(random_blocks(2))[:-4])


def test_prefix_digests_are_those_of_the_slices():
    data, ends = random.Random(1).randbytes(5000), [4000, 0, 17, 17, 240, 241, 5000]
    assert prefix_digests(data, ends) == {end: digest63(data[:end]) for end in ends}


@pytest.mark.parametrize("folded", [False, True])
def test_each_content_block_is_found_by_its_path(folded):
    blocks = Blocks.of(encode(random_blocks(300)))
    places = Layout(blocks, folded)
    for at in range(places.span(0).start, len(blocks)):
        if blocks.kinds[at] < Kind.MESSAGE_FIELDS:
            assert places.find(block_path(*places.indexes(at))) == at


@pytest.mark.parametrize(
    ("path", "position"),
    [
        ("messages.1.content.1", 4),  # folded
        ("messages.3.content.0", 4),  # as sent
        ("messages.1.content.0", None),
        ("messages.3.content.1", None),
        ("messages.4.content.0", None),
        ("messages.3", None),
    ],
)
def test_the_block_that_a_400_names(path, position):
    blocks = messages(
        (USER, Kind.TEXT),
        (SYSTEM, Kind.TEXT),
        (ASSISTANT, Kind.TEXT, Kind.MESSAGE_FIELDS),
        (ASSISTANT, Kind.THINKING),
    )
    assert find_thinking(blocks, path) == position
