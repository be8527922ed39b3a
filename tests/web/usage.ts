// Only `tsc` reads this: it is a user of the declarations.

import { type HostArray, openManifest, RunError, zeros } from "../../web/runtime/wyn.js";

export async function use(canvas: HTMLCanvasElement, photo: HTMLImageElement): Promise<number> {
  const program = await (await openManifest("./manifest.json")).load("heat", { on: "auto" });
  const u = { data: new Float32Array(4), shape: [2, 2] };
  const playback = await program.animate(canvas, { values: { photo, cells: zeros(9) } });
  playback.set("view", { zoom: 2, centre: [0, 1] });
  // @ts-expect-error: browsers have no SPIR-V.
  await (await openManifest()).load("heat", { on: "spirv" });
  try {
    const next = await program.run<HostArray<Float32Array>>("sweep", { u, k: 0.25 });
    return next.data[0] + (await program.toDevice(1, "f32").read<number>());
  } catch (error) {
    return error instanceof RunError ? error.line : 0;
  }
}
