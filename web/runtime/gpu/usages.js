// WebGPU's flags. A browser that has only WebGL2 does not define them.

export const BUFFER = {
  MAP_READ: 1,
  COPY_SRC: 4,
  COPY_DST: 8,
  INDEX: 16,
  VERTEX: 32,
  UNIFORM: 64,
  STORAGE: 128,
  INDIRECT: 256,
};
export const TEXTURE = {
  COPY_SRC: 1,
  COPY_DST: 2,
  TEXTURE_BINDING: 4,
  STORAGE_BINDING: 8,
  RENDER_ATTACHMENT: 16,
};
export const VISIBILITY = { vertex: 1, fragment: 2, compute: 4 };
export const MAP_READ = 1;
export const ALL_CHANNELS = 15;
