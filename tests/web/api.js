// Tests of the API on programs/calls.wyn. Each runs on WebGPU in Chromium, and on Wasm in Node.

const text = (value) =>
  JSON.stringify(value, (_, x) =>
    typeof x === "bigint" ? `${x}n` : ArrayBuffer.isView(x) ? [...x] : x,
  );

function same(actual, expected) {
  if (text(actual) !== text(expected)) throw new Error(`${text(actual)} is not ${text(expected)}`);
}

async function fails(promise, kind, part) {
  const error = await promise.then(
    (value) => `no error, but ${text(value)}`,
    (error) => error,
  );
  if (!(error instanceof kind && error.message.includes(part)))
    throw new Error(`wanted "${part}", got ${error}`);
  return error;
}

const floats = (...values) => Float32Array.from(values);
const list = (...data) => ({ data, shape: [data.length] });

export const tests = {
  async arraysInEveryForm({ program }) {
    const view = floats(9, 1, 2, 9).subarray(1, 3);
    for (const xs of [[1, 2], view, { data: view, shape: [2] }, Int16Array.of(1, 2)]) {
      same(await program.run("scale", { xs, by: 2 }), list(2, 4));
    }
    same(await program.run("scale", { xs: [], by: 2 }), list());
    same(
      await program.run("flip", {
        rows: [
          [1, 2, 3],
          [4, 5, 6],
        ],
      }),
      { data: [1, 4, 2, 5, 3, 6], shape: [3, 2] },
    );
    same(await program.run("flip", { rows: [] }), { data: [], shape: [0, 0] });
  },

  async recordsAndTuplesAsRowsOrColumns({ program }) {
    const columns = { at: floats(1, 2, 3, 4, 5, 6), alive: Uint8Array.of(1, 0) };
    const rows = [
      { at: [1, 2, 3], alive: true },
      { at: floats(4, 5, 6), alive: false },
    ];
    for (const ps of [columns, rows]) {
      const { at, alive } = await program.run("move", { ps, by: [1, 0, 0] });
      same([at, alive], [{ data: [2, 2, 3, 5, 5, 6], shape: [2, 3] }, list(0, 1)]);
    }
    for (const pairs of [
      [
        [1, 2],
        [3, 4],
      ],
      [Int32Array.of(1, 3), floats(2, 4)],
    ]) {
      same(await program.run("swap", { pairs }), [list(2, 4), list(1, 3)]);
    }
  },

  async scalarsOfEveryWidth({ program }) {
    const run = (c) => program.run("widths", { a: -127, b: 2n ** 63n, c, d: true });
    same(await run(0.1), [-128, 2n ** 63n + 1n, 0.0999755859375, false]);
    for (const [given, rounded] of [
      [2049, 2048],
      [2051, 2052],
      [-65519, -65504],
      [2 ** -14, 2 ** -14],
    ]) {
      same((await run(given))[2], rounded);
    }
  },

  async mistakesAreExplained({ program, wyn }) {
    const widths = { a: 0, b: 0, c: 0, d: true };
    for (const [entry, args, message] of [
      ["scael", {}, "no entry `scael`; it has `scale`"],
      ["scale", [[1], 2], "takes its arguments by name"],
      ["scale", { xs: [1] }, "no value for `by` in `scale(xs: []f32, by: f32)`"],
      ["scale", { xs: [1], by: 2, bye: 3 }, "`bye` is not a parameter"],
      ["scale", { xs: [1], by: "2" }, '`by` holds f32, and the text "2" is not one'],
      ["scale", { xs: [1], by: undefined }, "undefined is not one"],
      ["scale", { xs: [1], by: [2] }, "`by` should be a scalar"],
      ["scale", { xs: [1e39], by: 2 }, "too large"],
      ["scale", { xs: Float64Array.of(1), by: 2 }, "convert it to a Float32Array"],
      ["scale", { xs: { data: floats(1, 2), shape: [3] }, by: 2 }, "has 2 elements"],
      [
        "add",
        { xs: [1], ys: [1, 2] },
        "the length of `ys` is 2, but should equal the length of `xs`",
      ],
      ["flip", { rows: [[1], [1, 2]] }, "not rectangular"],
      ["flip", { rows: Int32Array.of(1) }, "pass { data, shape }"],
      ["count", { n: 1.5 }, "1.5 is not one"],
      ["move", { ps: { at: [] }, by: [0, 0, 0] }, "should be a record with"],
      ["widths", { ...widths, a: 128 }, "128 is out of its range"],
      ["widths", { ...widths, b: 2 ** 60 }, "pass a BigInt"],
      ["widths", { ...widths, d: 1 }, "`d` holds bool"],
    ]) {
      await fails(program.run(entry, args), wyn.ArgumentError, message);
    }
    await fails(program.run("square", { n: 2 ** 15 }), wyn.DeviceError, "in one buffer");
    same(await program.run("count", { n: 2 }), list(0, 1));
  },

  async aFailedCheckHasItsPosition({ program, wyn }) {
    const running = program.run("pick", { xs: [1, 2], at: [0, 7] });
    const { path, line, excerpt } = await fails(running, wyn.RunError, "index 7 is out of bounds");
    same([path, line, excerpt.includes("xs[i]")], ["calls.wyn", 11, true]);
    same(await program.run("pick", { xs: [1, 2], at: [1] }), list(2));
  },

  async residentArrays({ program, wyn }) {
    const first = program.toDevice(floats(1, 2));
    let xs = first;
    for (let i = 0; i < 10; i++) xs = await program.run("add", { xs, ys: first });
    same([xs instanceof wyn.DeviceArray, xs.scalar, xs.shape], [true, "f32", [2]]);
    same([await xs.read(), await first.read()], [list(11, 22), list(1, 2)]);
    same(await program.run("scale", { xs, by: 2 }, { resident: false }), list(22, 44));

    const [, , half] = await program.run(
      "widths",
      { a: 0, b: 0, c: 3, d: true },
      { resident: true },
    );
    same(await half.read(), 3);
    const n = program.toDevice(2, "i32");
    same(await (await program.run("count", { n })).read(), list(0, 1));
    const moved = await program.run(
      "move",
      { ps: [{ at: [1, 2, 3], alive: true }], by: [1, 1, 1] },
      { resident: true },
    );
    same(
      (await (await program.run("move", { ps: moved, by: [1, 1, 1] })).at.read()).data,
      [3, 4, 5],
    );
  },

  async aResidentFailureReachesWhatDependsOnIt({ program, wyn }) {
    const doomed = () => program.run("pick", { xs: program.toDevice(floats(1)), at: [5] });
    const later = doomed().then((xs) => program.run("scale", { xs, by: 2 }));
    await fails(
      later.then((xs) => xs.read()),
      wyn.RunError,
      "index 5",
    );
    await program.sync();
    await fails(
      doomed().then(() => program.sync()),
      wyn.RunError,
      "index 5",
    );
    await program.sync();
  },

  async consumingAndDestroying({ program, wyn }) {
    const host = floats(1, 2);
    same([await program.run("bump", { xs: host }), host], [list(2, 3), [1, 2]]);
    const xs = program.toDevice(host);
    await fails(program.run("add", { xs, ys: [1] }), wyn.ArgumentError, "should equal");
    const bumped = await program.run("bump", { xs });
    await fails(xs.read(), wyn.ArgumentError, "consumed by `xs` of `bump`");
    const doubling = program.run("scale", { xs: bumped, by: 2 });
    bumped.destroy();
    same(await (await doubling).read(), list(4, 6));
    await fails(program.run("bump", { xs: bumped }), wyn.ArgumentError, "`xs` was destroyed");
  },

  async storageIsUpdatedInPlace({ program }) {
    const marks = program.toDevice(new Int32Array(3));
    await program.run("mark", { marks, at: [2] });
    same(await marks.read(), list(0, 0, 1));
    await program.run("mark", { marks, at: marks });
    same(await marks.read(), list(1, 1, 1));
  },

  async callsThatOverlapKeepTheirArguments({ program }) {
    const xs = new Float32Array(1);
    const calls = [0, 1, 2, 3, 4, 5].map((i) =>
      program.run("scale", { xs: xs.fill(i), by: 2 }, { resident: i > 1 }),
    );
    xs.fill(9);
    const results = await Promise.all(calls);
    const read = await Promise.all(results.map((result) => result.read?.() ?? result));
    same(
      read.map(({ data }) => data[0]),
      [0, 2, 4, 6, 8, 10],
    );
  },

  async aLongLoop({ program }) {
    same(await program.run("repeat", { xs: [0, 1], rounds: 301 }), list(45151, 45150));
  },

  async anArrayOfAnotherDeviceIsCopied({ built, program }) {
    const other = await built.load("calls", { profile: "wasm-baseline" });
    const xs = await other.run("scale", { xs: other.toDevice(floats(1)), by: 2 });
    const ys = await program.run("scale", { xs, by: 2 });
    same(await (await other.run("add", { xs, ys })).read(), list(6));
  },

  async aPipelineIsTracedOnce({ program, wyn }) {
    let traces = 0;
    const grow = wyn.pipeline(
      ({ xs, by }, { rounds }) => {
        traces++;
        let ys = xs;
        for (let i = 0; i < rounds; i++) ys = program.run("scale", { xs: ys, by });
        return { ys, both: [program.run("add", { xs, ys }), xs] };
      },
      { constants: { rounds: 2 } },
    );
    same((await grow.run({ xs: floats(1, 2), by: 2 })).both[0], list(5, 10));
    same((await grow.run({ xs: floats(1, 2, 3), by: 3 })).ys, list(9, 18, 27));
    same([traces, grow.executorKind.startsWith("fused")], [1, program.on !== "glsl"]);
    same(grow.fallbackReason === null, program.on !== "glsl");
    grow.setConstants({ rounds: 3 });
    const xs = program.toDevice(floats(1));
    same(await (await grow.run({ xs, by: 2 })).ys.read(), list(8));
    same([traces, await xs.read()], [2, list(1)]);
  },

  async aPipelineKeepsWhatItReadsAgain({ program, wyn }) {
    for (const fuse of [true, false]) {
      const body = ({ xs }) => {
        const once = program.run("bump", { xs });
        return program.run("add", { xs: program.run("bump", { xs: once }), ys: once });
      };
      const twice = wyn.pipeline(body, { fuse });
      const xs = program.toDevice(floats(1, 2));
      for (const _ of [0, 1]) same(await (await twice.run({ xs })).read(), list(5, 7));
    }
  },

  async aPipelineBranchesOnABoolean({ program, wyn }) {
    const bumped = wyn.pipeline(({ xs, twice }) => {
      const once = program.run("bump", { xs });
      return twice ? program.run("bump", { xs: once }) : once;
    });
    same(await bumped.run({ xs: floats(1), twice: false }), list(2));
    same(await bumped.run({ xs: floats(1), twice: true }), list(3));
  },

  async aPipelineReportsAFailureOnce({ program, wyn }) {
    const pick = wyn.pipeline(({ xs, at }) =>
      program.run("add", { xs, ys: program.run("pick", { xs, at }) }),
    );
    await fails(pick.run({ xs: [1, 2], at: [0, 5] }), wyn.RunError, "index 5");
    await fails(pick.run({ xs: [1, 2], at: [0] }), wyn.ArgumentError, "api.js:");
    await program.sync();
    same(await pick.run({ xs: [1, 2], at: [1, 0] }), list(3, 3));
  },

  async aPipelineRefusesWhatItCannotReplay({ program, wyn }) {
    const scale = (xs, by = 2) => program.run("scale", { xs, by });
    const bodies = {
      "its `length` cannot be read": ({ xs }) => scale(xs, xs.length),
      "cannot be computed with": ({ xs }) => scale(xs, xs + 1),
      "random number": ({ xs }) => scale(xs, Math.random()),
      "cannot be async": async ({ xs }) => scale(xs),
      "calls no entry": ({ xs }) => xs,
    };
    for (const [message, body] of Object.entries(bodies)) {
      const error = await fails(wyn.pipeline(body).run({ xs: [1] }), wyn.TraceError, message);
      same(error.path.endsWith("api.js") && error.line > 0, true);
    }
  },

  async wrongLoads({ built, wyn }) {
    await fails(
      built.load("constructor"),
      wyn.ArgumentError,
      "no program `constructor`; it has `calls`",
    );
    await fails(built.load("calls", { on: "spirv" }), wyn.ArgumentError, "`on` should be");
    await fails(built.load("calls", { no: "wasm" }), wyn.ArgumentError, "no option `no`");
    await fails(built.load("calls", { threads: 0 }), wyn.ArgumentError, "`threads` should be");
    await fails(
      built.load("calls", { profile: "phone" }),
      wyn.ArgumentError,
      "not built for `phone`",
    );
    await fails(built.load("inputs", { on: "wasm" }), wyn.DeviceError, "not for wasm");
  },
};

/** For each test, null or else why it failed. */
export async function runTests(wyn, location, on) {
  const built = await wyn.openManifest(location);
  const program = await built.load("calls", { on });
  const failures = {};
  for (const [name, test] of Object.entries(tests)) {
    failures[name] = await test({ wyn, built, program }).then(
      () => null,
      (error) => error.stack,
    );
  }
  return failures;
}
