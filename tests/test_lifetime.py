"""Closing, pickling, Dask, and the failures that must not take the process down."""

import gc
import inspect
import json
import os
import pickle
import pydoc
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import dask.array
import numpy as np
import pytest
from distributed import Client, LocalCluster

import wyn
from conftest import DEFERRING
from wyn import llvm
from wyn.backends import validate
from wyn.cli.main import execute
from wyn.runtime.devices import loop_probe, open_device, webgpu

pytestmark = pytest.mark.sampled(3)

ROOT = Path(__file__).parent.parent
SOURCE = """
#[compute] entry scale(xs: []f32, by: f32) []f32 = map(|x| x * by, xs)
#[compute] entry total(xs: []f32) f32 = reduce((+), 0.0, reverse(xs)) -- Not in pieces.
#[compute] entry gather(xs: []f32, is: []i32) []f32 = map(|i| xs[i], is)
#[compute] entry ramp(n: i32) []f32 = map(|i| f32.i32(i), iota(n))
"""
XS = np.arange(4, dtype=np.float32)


@cache
def loaded(on):
    return wyn.loads(SOURCE, on=on)


def held(device):
    return sum(block.capacity for block in device._blocks.values())


def python(script, **variables):
    env = os.environ | variables | {"PYTHONPATH": str(ROOT / "compiler")}
    script = f"import os, wyn, numpy as np\nSOURCE = {SOURCE!r}\n{script}"
    done = subprocess.run(
        [sys.executable, "-c", script], env=env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_entries_describe_themselves():
    prog = wyn.loads(
        "-- Shifts.\n#[compute]\nentry f(from: i32, x': i32, by: []f32) i32 = from + x'", on="wasm"
    )
    assert str(inspect.signature(prog.f)) == "(from_: 'i32', x_: 'i32', /, by: '[]f32') -> 'i32'"
    assert "Shifts." in pydoc.render_doc(prog.f)
    assert "f(from: i32, x': i32, by: []f32) i32" in pydoc.render_doc(prog)


def test_closing_frees_the_kernels_and_idle_memory(target):
    device = open_device(target)
    gc.collect()
    device.trim()
    before = held(device)
    with wyn.loads(SOURCE, on=target) as prog:
        scale, kept = prog.scale, prog.scale(prog.to_device(np.ones(1 << 20, np.float32)), 2)
        pipe = wyn.pipeline(lambda xs: scale(xs, 2))
        module = weakref.ref(prog.loaded.executor.module)
    assert module() is None and held(device) - before < 1.1 * kept.nbytes
    assert kept.numpy()[-1] == 2
    for use in (lambda: scale(XS, 1), lambda: prog.total, prog.sync, lambda: pipe(XS)):
        with pytest.raises(wyn.ClosedError):
            use()
    prog.close()


def test_a_pipeline_raises_once_its_program_is_closed():
    with wyn.loads(SOURCE, on="wasm") as prog:
        pipe = wyn.pipeline(lambda xs: prog.total(xs))
        assert pipe(XS) == 6
    with pytest.raises(wyn.ClosedError):
        pipe(XS)


def test_ten_thousand_calls_leave_memory_flat(target):
    prog, device = loaded(target), open_device(target)
    pipe = wyn.pipeline(lambda xs, by: prog.scale(xs, by))
    array, indices = prog.to_device(XS), prog.to_device([3, 2, 1, 0])

    def calls(count):
        result = array
        for number in range(count // 2):
            result = prog.gather(pipe(result, -1), indices)
            if number % 10 == 0:
                prog.total(np.ones(1000 + number % 500, np.float32))
        assert np.array_equal(result, XS)
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return sys.getallocatedblocks(), held(device), pages * os.sysconf("SC_PAGE_SIZE")

    objects, size, resident = calls(1000)
    objects_after, size_after, resident_after = calls(10_000)
    assert objects_after - objects < 500 and size_after <= size
    assert resident_after - resident < 16 << 20


def test_eight_threads_call_one_program(target):
    prog = loaded(target)

    def work(n):
        xs = np.arange(1 + 1000 * n, dtype=np.float32)
        for by in range(10):
            assert np.array_equal(prog.scale(xs, by), xs * by)
            with pytest.raises(wyn.RunError, match=f"index {-n - 1} "):
                prog.gather(prog.to_device(xs), [-n - 1]).numpy()
        return float(prog.gather(prog.scale(prog.to_device(xs), 2), [1000 * n]).numpy()[0])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [2000 * n for n in range(8)]


def test_threads_share_arrays_between_devices():
    script = """
import sys
from concurrent.futures import ThreadPoolExecutor
programs = [wyn.loads(SOURCE, on=on) for on in ("wasm", "wgsl", "spirv")]
xs, indices = programs[0].to_device([1.0, 2.0]), programs[1].to_device([1, 0])
sys.setswitchinterval(1e-5)
def work(prog):
    calls = [prog.gather, wyn.pipeline(lambda xs, indices: prog.gather(xs, indices))] * 50
    return all(call(xs, indices).numpy().tolist() == [2, 1] for call in calls)
print(*ThreadPoolExecutor(3).map(work, programs))
"""
    assert python(script).split() == ["True"] * 3


@pytest.fixture
def small_gpu(monkeypatch):
    """The software GPU, taken by `auto` and holding only 6 KiB in a buffer."""
    device = open_device("wgsl")
    monkeypatch.setattr(webgpu, "has_hardware_adapter", lambda: True)
    monkeypatch.setattr(llvm, "is_installed", lambda: False)
    monkeypatch.setattr(device, "profile", replace(device.profile, max_binding_bytes=6144))
    return device


def test_auto_moves_what_the_gpu_cannot_hold(small_gpu):
    prog, large = wyn.loads(SOURCE, threads=1), np.ones(2000, np.float32)
    assert (prog.total(XS), prog.on, prog.fallback_reason) == (6, "wgsl", None)
    with pytest.warns(RuntimeWarning, match="on the CPU, because `xs` needs 8,000 bytes"):
        assert prog.total(large) == 2000
    assert "allows 6,144" in prog.fallback_reason
    total = prog.total(prog.scale(prog.to_device(large), 2))
    assert "wasmtime" in repr(total) and prog.scale(XS, total).numpy()[1] == 4000

    pipe = wyn.pipeline(lambda n: prog.total(prog.ramp(n)))
    assert (pipe(2000), pipe.executor_kind) == (1999000, "fused-wasm")
    assert "needs 8,000 bytes" in pipe.fallback_reason
    assert (pipe(4), pipe.executor_kind, pipe.fallback_reason) == (6, "fused-encoder", None)
    with pytest.raises(wyn.DeviceError, match="smaller pieces"):
        wyn.loads(SOURCE, on="wgsl").total(large)


def test_auto_moves_a_program_that_passes_a_limit_of_the_gpu(small_gpu, monkeypatch):
    monkeypatch.setattr(small_gpu, "profile", replace(small_gpu.profile, max_storage_buffers=1))
    source = """#[compute] entry dot(
      #[storage(set=1, binding=0)] xs: []f32, #[storage(set=1, binding=1)] ys: []f32
    ) f32 = reduce((+), 0.0, map(|(x, y)| x * y, zip(xs, ys)))"""
    with pytest.warns(RuntimeWarning, match="on the CPU, because.*storage buffers"):
        prog = wyn.loads(source)
    assert (prog.on, prog.dot(XS, XS)) == ("wasm", 14) and "buffers" in prog.fallback_reason
    with pytest.raises(wyn.CompileError, match="nobody"):
        wyn.loads(source + " + nobody")


def test_auto_moves_work_when_memory_runs_out(small_gpu, monkeypatch):
    prog = wyn.loads(SOURCE)
    small_gpu.trim()
    monkeypatch.setattr(small_gpu, "_create", lambda size: None)
    with pytest.warns(RuntimeWarning, match="no room"):
        assert prog.total(XS) == 6


def test_a_build_moves_to_its_own_wasm(small_gpu, tmp_path):
    (tmp_path / "p.wyn").write_text(SOURCE)
    profiles = "--profile", "webgpu-baseline", "--profile", "wasm-baseline"
    assert execute(["build", str(tmp_path / "p.wyn"), "-o", str(tmp_path / "out"), *profiles]) == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(small_gpu, "profile", replace(small_gpu.profile, max_binding_bytes=1 << 27))
        prog = wyn.open_manifest(tmp_path / "out").load("p")
    with pytest.warns(RuntimeWarning, match="on the CPU"):
        assert prog.total(np.ones((1 << 25) + 4, np.float32)) == pytest.approx(1 << 25)
    assert pickle.loads(pickle.dumps(prog)).total(XS) == 6


@pytest.fixture(scope="module")
def losable_driver(tmp_path_factory):
    """The variables under which Vulkan is losable_driver.c, around the driver of the tests."""
    folder, manifest = tmp_path_factory.mktemp("driver"), Path(os.environ["VK_DRIVER_FILES"])
    description, library = json.loads(manifest.read_text()), folder / "losable.so"
    real = description["ICD"]["library_path"]
    real = manifest.parent / real if "/" in real else real
    source = Path(__file__).with_name("losable_driver.c")
    subprocess.run(
        ["cc", "-shared", "-fPIC", f'-DREAL="{real}"', "-o", library, source], check=True
    )
    description["ICD"]["library_path"] = str(library)
    (folder / "driver.json").write_text(json.dumps(description))
    return {"VK_DRIVER_FILES": str(folder / "driver.json"), "LOSABLE": str(library)}


@pytest.mark.parametrize("on", ["wgsl", "spirv"])
def test_a_lost_device_is_an_error_and_is_replaced_at_the_next_load(on, losable_driver):
    script = f"""
import ctypes, pickle
driver = ctypes.CDLL(os.environ["LOSABLE"])
lost, doomed = (ctypes.c_int.in_dll(driver, name) for name in ("lost", "doomed"))
ways = [
    (lost, lambda: prog.scale(array, 3)),
    (lost, lambda: prog.scale(array, 2).numpy()),
    (lost, lambda: prog.sync()),
    (doomed, lambda: array.numpy()),
    (doomed, lambda: wyn.pipeline(lambda xs: prog.total(xs))([1.0])),
]
for flag, first_use in ways:
    prog = wyn.loads(SOURCE, on="{on}")
    array = prog.scale(prog.to_device([1.0]), 2)
    print(prog.total([1, 2]), pickle.loads(pickle.dumps(prog)).total([3]))
    prog.scale(array, 2)
    flag.value = 1
    for use in (first_use, array.numpy, lambda: prog.total([1])):
        try:
            use()
        except wyn.DeviceError as error:
            print("was lost" in str(error) and "load the program again" in str(error))
    prog.close()
    lost.value = doomed.value = 0
"""
    assert python(script, **losable_driver).splitlines() == ["3.0 3.0", "True", "True", "True"] * 5


@pytest.mark.parametrize("on", ["wgsl", "spirv"])
def test_exhausted_memory_is_an_error_that_leaves_arrays_readable(on, losable_driver):
    script = f"""
import ctypes, pytest
full = ctypes.c_int.in_dll(ctypes.CDLL(os.environ["LOSABLE"]), "full")
full.value = 1
with pytest.raises(wyn.DeviceError, match="did not open"):
    wyn.loads(SOURCE, on="{on}")
full.value = 0
prog, kept = wyn.loads(SOURCE, on="{on}"), []
array, full.value = prog.to_device(np.ones(1 << 22, np.float32)), 1
with pytest.raises(wyn.DeviceError, match="no room.*drop"):
    for _ in range(100):
        kept.append(prog.to_device(np.ones(1 << 22, np.float32)))
print(array.numpy().sum() == array.size)
full.value = 0
print(prog.ramp(1000)[-1])
"""
    assert python(script, **losable_driver).split() == ["True", "999.0"]


@pytest.mark.parametrize("on", ["wgsl", "spirv"])
def test_the_process_waits_for_the_device_before_it_exits(on, losable_driver):
    """Only a wait finds the device lost."""
    script = f"""
import atexit, ctypes
atexit.register(lambda: print(prog.loaded.executor.device.is_lost))
prog = wyn.loads(SOURCE, on="{on}")
array = prog.to_device([1.0])
ctypes.c_int.in_dll(ctypes.CDLL(os.environ["LOSABLE"]), "doomed").value = 1
prog.scale(array, 2)
"""
    assert python(script, **losable_driver).split() == ["True"]


def test_ctrl_c_at_any_moment_leaves_the_device_sound(target):
    """A call is interrupted at each start of a function, and each return, in turn."""
    script = f"""
import itertools, pickle, sys, pytest
prog = wyn.loads(SOURCE, on="{target}")
xs = np.arange(20_000, dtype=np.float32)
failing = wyn.pipeline(lambda xs: prog.gather(xs, [1]))
def interrupt(frame, event, _):
    global moments
    module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
    if event != "c_call" and name not in ("__del__", "<lambda>", "session"):
        if module.startswith(("wyn.runtime.devices", "wyn.runtime.status", "wgpu")):
            if (moments := moments - 1) < 0:
                raise KeyboardInterrupt
for moment in itertools.count():
    array, moments = pickle.loads(pickle.dumps(prog.to_device(xs))), moment
    short = prog.to_device([1.0])
    fail = failing(short).numpy if {target in DEFERRING} else lambda: failing(short)
    try:
        sys.setprofile(interrupt)
        prog.gather(array, [7]).numpy()
    except KeyboardInterrupt:
        pass
    sys.setprofile(None)
    assert np.array_equal(prog.scale(array, moment), xs * moment)
    with pytest.raises(wyn.RunError):
        fail()
    prog.sync()
    if moments >= 0:
        break
print(moment)
"""
    assert int(python(script)) > 50


def test_a_device_that_is_lost_while_drawing_is_an_error(losable_driver, tmp_path):
    shader = tmp_path / "black.wyn"
    shader.write_text("#[fragment] entry shade() #[location(0)] vec4f32 = @[0.0, 0.0, 0.0, 1.0]")
    script = f"""
import ctypes, sys
from wyn.cli.main import execute
command = ["render", {str(shader)!r}, "-o", {str(tmp_path / "black.png")!r}]
sys.stderr, statuses = sys.stdout, [execute(command)]
ctypes.c_int.in_dll(ctypes.CDLL(os.environ["LOSABLE"]), "doomed").value = 1
print(*statuses, execute(command))
"""
    *_, error, statuses = python(script, **losable_driver).splitlines()
    assert "was lost" in error and statuses == "0 1"


def test_a_forked_child_can_close_a_pipeline_that_was_running():
    script = """
import signal, threading
prog, is_held, may_end = wyn.loads(SOURCE, on="wasm"), threading.Event(), threading.Event()
pipe = wyn.pipeline(lambda xs: (is_held.set(), may_end.wait(), prog.total(xs))[-1])
threading.Thread(target=pipe, args=([1],)).start()
is_held.wait()
if not os.fork():
    signal.alarm(60)
    pipe.close()
    os._exit(0)
may_end.set()
print(os.wait()[1])
"""
    assert python(script).split() == ["0"]


def test_kernels_are_timed_where_timestamps_cannot_be_inside_a_pass(monkeypatch):
    prog, native = loaded("wgsl"), open_device("wgsl").native
    monkeypatch.setattr(native, "_features", native.features - {"timestamp-query-inside-passes"})
    times = prog.total.time_kernels(XS)
    assert times and all(seconds > 0 for _, seconds in times)
    with pytest.raises(wyn.ArgumentError, match="at least 1"):
        prog.total.time_batch(0, XS)


def test_after_a_fork_only_the_cpu_runs():
    script = """
import gc, sys, threading
gpu, cpu = wyn.loads(SOURCE, on="wgsl"), wyn.loads(SOURCE, on="wasm")
pipe = wyn.pipeline(lambda xs: cpu.total(xs))
array, busy = gpu.scale(gpu.to_device([1.0]), 2), True
pipe.submit([1]).result()
def call():
    while busy:
        pipe(np.ones(1 << 20, np.float32))
(thread := threading.Thread(target=call)).start()
if not os.fork():
    for use in (lambda: gpu.total([1]), array.numpy, lambda: wyn.loads(SOURCE, on="spirv")):
        try:
            use()
        except wyn.DeviceError as error:
            print("spawn" in str(error))
    gpu.close()
    gc.collect()
    print(wyn.loads(SOURCE).on, cpu.total([1, 2]), pipe.submit([3, 4]).result(), flush=True)
    os._exit(0)
busy = False
print(os.wait()[1], gpu.total(array).numpy())
"""
    assert python(script).splitlines() == [*["True"] * 3, "native 3.0 7.0", "0 2.0"]


@pytest.mark.parametrize("on", ["wgsl", "spirv"])
def test_a_driver_that_cuts_loops_short_is_refused(on, monkeypatch):
    device, probe = open_device(on), loop_probe.cuts_loops_short.__wrapped__
    assert not probe(device)
    monkeypatch.setattr("wyn.runtime.executor.cuts_loops_short", probe)
    monkeypatch.setattr(device, "is_software_gpu", True)
    write, capped = device.write, np.array([65_535], np.uint32).view(np.uint8)
    monkeypatch.setattr(device, "write", lambda storage, _: write(storage, capped))
    with pytest.raises(wyn.DeviceError, match="upgrade Mesa"):
        wyn.loads("#[compute] entry main(x: i32) i32 = x", on=on)
    assert validate.complaints(loop_probe._spirv(), "spirv") == []


@pytest.mark.parametrize("on", ["wasm", "interp"])
def test_a_program_pickles_with_its_imports_and_options(on, tmp_path):
    (folder := tmp_path / "project" / "app").mkdir(parents=True)
    (folder / "../lib.wyn").write_text("def at(xs: []f32, i: i32) f32 = xs[i]")
    (folder / "main.wyn").write_text(
        'import "../lib"\n#[compute] entry main(xs: []f32, i: i32) f32 = at(xs, i) + ???'
    )
    with wyn.load(folder / "main.wyn", on=on, fill_holes=True) as prog:
        pickled = pickle.dumps((prog, prog.main, prog.to_device(XS)))
    shutil.rmtree(folder.parent)
    copy, main, array = pickle.loads(pickled)
    assert "not loaded" in repr(copy)
    assert (main(XS, 2), float(copy.main(array, 3)), copy.on) == (2, 3, on)
    with pytest.raises(wyn.RunError, match=r"lib\.wyn:1"):
        main(XS, 4)
    again = pickle.loads(pickle.dumps(copy))
    assert again.loaded is copy.loaded
    copy.close()
    assert again.main(XS, 1) == 1


@wyn.pipeline(constants={"by": 2})
def scaled(xs, *, by):
    return loaded("wasm").scale(xs, by)


def test_a_pipeline_pickles_with_its_constants():
    scaled.set_constants(by=3)
    assert np.array_equal(pickle.loads(pickle.dumps(scaled))(XS), 3 * XS)


def test_dask_on_two_worker_processes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "compiler"))
    prog = wyn.loads(SOURCE)
    xs = np.arange(4096, dtype=np.float32) % 13

    @wyn.pipeline
    def quadruple(block):
        return prog.scale(prog.scale(block, 2), 2)

    def total(block, axis, keepdims):
        return np.reshape(prog.total(block), (1,) * keepdims)

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        blocks = dask.array.from_array(xs, chunks=256)
        triple = blocks.map_blocks(prog.scale, 3, dtype=np.float32)
        assert np.array_equal(triple.map_blocks(quadruple, dtype=np.float32).compute(), 12 * xs)
        tree = dask.array.reduction(triple, total, total, dtype=np.float32, split_every=2)
        assert tree.compute() == 3 * xs.sum()
        ran = client.run(lambda: (os.getpid(), prog.total([1, 2]))).values()
    assert [result for _, result in ran] == [3, 3]
    assert len({os.getpid(), *(process for process, _ in ran)}) == 3
