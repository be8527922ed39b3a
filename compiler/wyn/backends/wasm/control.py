"""What the workers of one call do together: share out chunks, wait, allocate and stop.

Note [Stopping]

A worker stops by trapping, which needs no help from the code that it is in. Every loop that may be
long compares the control block's `stop` word with the worker's `rank`, the complement of the number
of its chunk, and traps unless the word is less. A failed check raises `stop` to its own rank. So
later chunks end at once, while earlier ones go on and may replace the failure with their own: the
one that is reported does not depend on how many workers there are. The host's -1 stops every chunk.
"""

from __future__ import annotations

from typing import Final

from wyn.artifact.control import (
    CLEARANCE,
    HEAP,
    HEAP_END,
    SEAT_BYTES,
    SEATS,
    STAGGER,
    STOP,
    WANTED,
    WORKERS,
)
from wyn.artifact.descriptor import BUFFER_GRAIN
from wyn.artifact.profile import Profile
from wyn.backends.wasm.routines import Routine

GLOBALS: Final = ("stack", "control", "worker", "rank", "victim")

# The module's own part of the control block. What is written often has a cache line to itself.
_GRANTED, _GRANTED_SIZE, _LOCK, _FENCE = 32, 36, 40, 44
_ARRIVED = 64
_GENERATION, _SLEEPERS = 128, 132

_SPINS: Final = 100_000
"""For about as long as it takes to wake a thread."""
_NAP_NANOSECONDS: Final = 2_000_000
"""A sleeper looks at `stop` this often, so that nobody has to wake it for that."""
_HEAP_ALIGNMENT: Final = 64
_WORKERS: Final = f"$control i32.load {WORKERS}"


def read_stop(profile: Profile, control: str = "$control") -> str:
    """Pushes the `stop` word. Without atomics, only a store keeps an engine from caching it."""
    if profile.threads:
        return f"{control} i32.atomic.load {STOP}"
    return f"{control} i32.const 0 i32.store {_FENCE} {control} i32.load {STOP}"


def routines(profile: Profile) -> list[Routine]:
    return [
        Routine("wyn.poll", "", f"{read_stop(profile)} #-1 i32.eq if unreachable end"),
        _claim(profile),
        _barrier(profile),
        _fail(profile),
        _copy(),
        _reserve(profile),
        _allocate(),
    ]


def _seat(worker: str) -> str:
    """With the offset `SEATS`, the address of how many chunks of its share have been claimed."""
    return f"$control {worker} #{SEAT_BYTES} i32.mul i32.add"


def _claim(profile: Profile) -> Routine:
    """Gives a chunk that nobody has yet, or else the count of them.

    A worker starts on its own share, which was in its cache in the last step too. When that is
    done it helps each of the others in turn, so `victim` has to start as `worker`.
    """
    seat = _seat("$victim")
    take = f"{seat} #1 i32.atomic.rmw.add {SEATS}"
    if not profile.threads:
        take = (
            f"{seat} i32.load {SEATS} {seat} {seat} i32.load {SEATS} #1 i32.add i32.store {SEATS}"
        )
    text = f"""
        $count #1 i32.sub {_WORKERS} i32.div_u #1 i32.add >share
        loop
            {take} >taken
            $victim $share i32.mul $taken i32.add >chunk
            $taken $share i32.lt_u $chunk $count i32.lt_u i32.and if
                $chunk #-1 i32.xor >rank
                {read_stop(profile)} $rank i32.ge_u if unreachable end
                $chunk return
            end
            $victim #1 i32.add {_WORKERS} i32.rem_u >victim
            $victim $worker i32.ne br_if 0
        end
        $count"""
    return Routine("wyn.claim", "count", text, "share taken chunk", ("i32",))


def _barrier(profile: Profile) -> Routine:
    """The last worker to arrive starts the next generation, and the others wait for that."""
    reset = f"""loop {_seat("$other")} #0 i32.store {SEATS}
                $other #1 i32.add >other $other {_WORKERS} i32.lt_u br_if 0 end"""
    if not profile.threads:
        return Routine("wyn.barrier", "", reset, "other")
    # `stop` is read first, since a failure in the next step must not keep anyone out of that step.
    text = f"""
        {_WORKERS} #1 i32.eq if {reset} return end
        $control i32.atomic.load {_GENERATION} >generation
        $control #1 i32.atomic.rmw.add {_ARRIVED} #1 i32.add {_WORKERS} i32.eq if
            {reset}
            $control #0 i32.store {_ARRIVED}
            $control $generation #1 i32.add i32.atomic.store {_GENERATION}
            $control i32.atomic.load {_SLEEPERS} if
                $control #-1 memory.atomic.notify {_GENERATION} drop
            end
            return
        end
        loop
            {read_stop(profile)} >stop
            $control i32.atomic.load {_GENERATION} $generation i32.ne if return end
            $stop if unreachable end
            $spins #{_SPINS} i32.lt_u if $spins #1 i32.add >spins br 1 end
            $control #1 i32.atomic.rmw.add {_SLEEPERS} drop
            $control $generation i64.const {_NAP_NANOSECONDS}
            memory.atomic.wait32 {_GENERATION} drop
            $control #-1 i32.atomic.rmw.add {_SLEEPERS} drop
            br 0
        end"""
    return Routine("wyn.barrier", "", text, "other generation spins stop")


def _fail(profile: Profile) -> Routine:
    """See Note [Stopping]."""
    lock = f"loop $control #1 i32.atomic.rmw.xchg {_LOCK} br_if 0 end" if profile.threads else ""
    store = "i32.atomic.store" if profile.threads else "i32.store"
    text = f"""
        {lock}
        {read_stop(profile)} $rank i32.lt_u if
            $status #1 i32.store 0
            $status $site i32.store 4
            $status $a i32.store 8
            $status $b i32.store 12
            $status $c i32.store 16
            $control $rank {store} {STOP}
        end
        $control #0 {store} {_LOCK}
        unreachable"""
    return Routine("wyn.fail", "status site a b c", text)


def _copy() -> Routine:
    """Each worker takes an equal share, in whole cache lines."""
    text = f"""
        $size i64.const 0 i64.le_s if return end
        $size {_WORKERS} i64.extend_i32_u i64.div_u
        i64.const 63 i64.or i64.const 1 i64.add >share
        $share $worker i64.extend_i32_u i64.mul >start
        $start $size i64.lt_u if
            $target $start i32.wrap_i64 i32.add
            $source $start i32.wrap_i64 i32.add
            $share $size $start i64.sub call wyn.min i32.wrap_i64
            memory.copy
        end
        call wyn.barrier"""
    return Routine("wyn.copy", "target source size:i64", text, "share:i64 start:i64")


def _allocate() -> Routine:
    """Gives every worker the same new storage: its address and its size."""
    text = f"""
        $worker i32.eqz if $wanted $held call wyn.reserve end
        call wyn.barrier
        $control i32.load {_GRANTED} $control i32.load {_GRANTED_SIZE}
        call wyn.barrier"""
    return Routine("wyn.allocate", "wanted:i64 held", text, results=("i32", "i32"))


def _reserve(profile: Profile) -> Routine:
    """Takes storage from the heap. What a buffer held before is lost until the call ends, so one
    that grows at least doubles, while there is room."""
    store = "i32.atomic.store" if profile.threads else "i32.store"
    largest = f"i64.const {profile.max_binding_bytes & -BUFFER_GRAIN}"
    text = f"""
        $control i32.load {HEAP} i64.extend_i32_u >start
        $control i32.load {HEAP_END} i64.extend_i32_u >limit
        $held i64.extend_i32_u i64.const 1 i64.shl {largest} call wyn.min
        $limit $start i64.sub i64.const 1 i64.shr_u call wyn.min
        $wanted call wyn.max {_rounded(BUFFER_GRAIN)} >size
        $size i64.const {CLEARANCE} i64.shr_u i64.const {STAGGER} i64.add
        $start i64.add $size i64.add {_rounded(_HEAP_ALIGNMENT)} >end
        block
            $wanted {largest} i64.gt_s $end $limit i64.gt_s i32.or br_if 0
            $end i64.const 65535 i64.add i64.const 16 i64.shr_u i32.wrap_i64
            memory.size i32.sub >pages
            $pages #0 i32.gt_s if $pages memory.grow #-1 i32.eq br_if 1 end
            $control $start i32.wrap_i64 i32.store {_GRANTED}
            $control $size i32.wrap_i64 i32.store {_GRANTED_SIZE}
            $control $end i32.wrap_i64 i32.store {HEAP}
            return
        end
        $control $wanted i64.store {WANTED}
        $control #-1 {store} {STOP}
        unreachable"""
    own = "start:i64 limit:i64 size:i64 end:i64 pages"
    return Routine("wyn.reserve", "wanted:i64 held", text, own)


def _rounded(multiple: int) -> str:
    return f"i64.const {multiple - 1} i64.add i64.const {-multiple} i64.and"
