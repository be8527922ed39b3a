"""Every threshold by which the scheduler picks a mapping, for each class of device."""

from __future__ import annotations

from dataclasses import replace
from typing import Final

from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Tile:
    """A block of a nest's rows and columns, whose elements share what they read."""

    groups: tuple[int, int]
    """How many register tiles it has down and across. On a GPU each has a thread."""
    registers: tuple[int, int]
    steps: int
    """How many rounds of the inner loop are staged at a time."""
    least: tuple[int, int]
    """The rows and columns from which it pays."""
    least_blocks: int = 0
    """With the parts into which its loop is cut."""
    gain: int = 50
    """By how many per cent it is faster than the next smaller one, and so may have more padding."""
    may_cut: bool = True
    """Whether the inner loop is cut into parts when the blocks are too few."""
    sharing: int = 1
    """How many of its blocks count as one towards filling the device."""


@dataclass(frozen=True, slots=True)
class Tuning:
    filling_groups: int
    """About how many workgroups, or chunks, keep the device busy."""
    tiles: tuple[Tile, ...]
    """For operands that are shared along both sides, the largest first."""
    line: Tile
    """On a GPU, for operands that all columns share. On a CPU, for a loop that streams rows."""
    transposed: Tile
    """For a map that reads down the columns of an array."""
    filling_tiles: int
    least_part: int
    """The rounds of a tile's loop that repay a part of their own."""
    unroll: int
    most_tile_code: int
    """For one round of a register tile."""
    chunk_elements: int
    """How many an array between the operators of a nest may have, unless one row has more."""
    variable_bytes: int
    """The size up to which a thread's array is a variable rather than a slice of scratch."""
    short_row: int
    """The length up to which one thread takes a row of an irregular nest, whatever the others."""
    filling_rows: int
    """How many rows of one length keep the device busy with a thread each."""
    long_rows: int
    """A row's fold gets several threads if it has more than one in so many of all the elements."""
    least_long_row: int
    """But not up to this length."""
    row_pieces: int
    """About how many threads such rows get in all."""
    digit_bits: int
    """How much of a key one pass of a sort takes."""
    shared_digit_bits: int = 8
    """The same, where the threads of a workgroup sort together."""
    ranked_row: int = 64
    """The length up to which a thread sorts a row by comparing all its pairs."""
    peeled_row: int = 4096
    """The elements that one thread goes through while a row's own kernels would be launched."""
    light_round: int = 1 << 14
    """The elements in a round of a loop up to which a CPU's one thread beats a host's plan."""
    lanes: int = 4
    """How many words a vector of a CPU holds."""
    workgroup: int = 1
    most_plain_terms: int = 0
    """How long a sum may be in a tile that is too large to compensate it."""
    coalesced: int = 1
    """How many neighbouring threads fill whole cache lines with their loads."""
    sector: int = 16
    """How many words a load that is not coalesced moves."""
    least_thread_work: int = 1
    """How many elements make another thread worth its share of a fold's barriers."""
    held_rows: tuple[tuple[int, int], ...] = ()
    """Threads, and the elements of a row that each holds in registers."""
    uneven_rows: int = 0
    """A row is also long if it has so many times the mean, as its subgroup would wait for it."""
    short_looping_row: int = 0
    """As `short_row`, for rows that each have a `while` or a count of their own."""
    joins_checks: bool = True
    """Whether the elements that a thread loads at once share the branch of a check."""
    filling_threads: int = 1
    """How many run at once."""
    kernel_copy_bytes: int = 0
    """From how many a kernel beats the driver's own copy, if it ever does."""
    lone_workgroup: int = 1
    """The threads of a workgroup that has the device to itself."""
    arena_bytes: int = 0
    """The workgroup memory that a row's arrays may take, and still leave room for all threads."""
    bin_bytes: int = 0
    """What a histogram's bins may take in the largest workgroup, on the same terms."""
    adds_shared_floats: bool = False
    """Whether workgroup memory has an atomic for that."""
    padded_loop: int = 0
    """The bound up to which a loop over a thread's state gets a constant count."""
    launch: int = 0
    barrier: int = 0
    fold_barriers: int = 0
    """These three are what each costs, in additions by all the threads of a workgroup."""
    window: Tile = Tile((4, 32), (8, 1), steps=0, least=(0, 0), least_blocks=128)
    """For a loop that slides a window, all of whose rounds are staged at once."""
    most_patch: int = 4096
    """The values that are staged for a block of such windows."""
    most_window_code: int = 1024
    """Up to which the loops of a small window are unrolled, so that its elements share loads."""
    most_inner_rounds: int = 2048
    """Of a loop that a tile leaves nested in another, and so adds plainly."""
    matrix_tile: Tile | None = None
    """For cooperative matrices. Its groups are subgroups; its registers and steps are matrices."""


GPU: Final = Tuning(
    filling_groups=1024,
    tiles=(
        Tile((8, 16), (8, 8), steps=16, least=(64, 64), least_blocks=224, may_cut=False),
        Tile((16, 16), (4, 4), steps=16, least=(33, 33), least_blocks=224, gain=15),
        # With more steps, NVIDIA's graphics drivers keep too few such workgroups running.
        Tile((8, 8), (4, 4), steps=8, least=(8, 8), sharing=4),
    ),
    line=Tile((1, 128), (1, 2), steps=128, least=(1, 128)),
    transposed=Tile((4, 32), (8, 1), steps=0, least=(16, 16)),
    filling_tiles=528,
    least_part=128,
    most_plain_terms=1 << 14,
    unroll=16,
    most_tile_code=512,
    chunk_elements=1 << 24,
    variable_bytes=2048,
    short_row=64,
    short_looping_row=1024,
    filling_rows=1 << 15,
    long_rows=1 << 15,
    least_long_row=32,
    uneven_rows=4,
    row_pieces=1 << 18,
    digit_bits=4,
    workgroup=256,
    coalesced=32,
    sector=8,
    least_thread_work=16,
    held_rows=((256, 16), (1024, 32)),
    filling_threads=132 << 10,
    kernel_copy_bytes=1 << 22,
    lone_workgroup=1024,
    arena_bytes=24 << 10,
    bin_bytes=48 << 10,
    padded_loop=16,
    launch=384,
    barrier=32,
    fold_barriers=160,
    matrix_tile=Tile((2, 2), (4, 4), steps=2, least=(16, 16)),
)

CUDA: Final = replace(
    GPU,
    tiles=(*GPU.tiles[:-1], replace(GPU.tiles[-1], steps=16)),
    adds_shared_floats=True,
    padded_loop=0,
    launch=256,
    joins_checks=False,
    kernel_copy_bytes=0,
    matrix_tile=Tile((2, 2), (4, 4), steps=4, least=(16, 16)),
)

CPU: Final = Tuning(
    filling_groups=256,
    # With more rows their products would be fused, and Cranelift would then spill the sums.
    tiles=(Tile((64, 16), (2, 16), steps=256, least=(4, 8)),),
    line=Tile((1, 64), (1, 16), steps=256, least=(1, 16)),
    transposed=Tile((128, 128), (1, 1), steps=0, least=(16, 16)),
    filling_tiles=16,
    least_part=1024,
    unroll=8,
    most_tile_code=2048,
    chunk_elements=1 << 20,
    variable_bytes=1 << 18,
    short_row=4096,
    filling_rows=4,
    long_rows=16,
    least_long_row=4096,
    row_pieces=512,
    digit_bits=8,
)


def _wider(lanes: int, tile: Tile) -> Tuning:
    line = Tile((1, 1024 // (2 * lanes)), (1, 2 * lanes), steps=256, least=(1, 16))
    narrow = Tile((16, 4), (tile.registers[0], lanes), steps=256, least=(4, 5))
    return replace(CPU, lanes=lanes, tiles=(tile, narrow), line=line, most_tile_code=8192)


CPUS: Final = {
    16: CPU,
    32: _wider(8, Tile((32, 16), (4, 16), steps=256, least=(4, 16))),
    64: _wider(16, Tile((16, 8), (8, 32), steps=256, least=(8, 24))),
}
"""By the bytes of a vector."""
