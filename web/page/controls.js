// A control for each uniform of a picture, and for each texture that it is given.

import { element, setProblem } from "./dom.js";
import { literalText, parseLiteral, scalarText } from "./literals.js";

/** @import { Playback, SceneValue, Uniform } from "../runtime/wyn.js" */

const MOST_SLIDERS = 4;
const MOST_NUMBERS_AS_TEXT = 4096;

/**
 * @param {Playback} playback
 * @param {Map<string, SceneValue>} choices What the user has set, by path. They outlast a reload.
 */
export function controlsFor(playback, choices) {
  /** @param {string} path @param {() => SceneValue | Promise<SceneValue>} read */
  const choose = async (path, read) => {
    try {
      const value = await read();
      setAt(playback, path, value);
      choices.set(path, value);
      setProblem("control");
    } catch (error) {
      setProblem("control", error);
    }
  };
  const uniforms = playback.uniforms
    .filter(({ data }) => data.length <= MOST_NUMBERS_AS_TEXT)
    .map((uniform) => {
      const name = uniform.path.join(".");
      const inputsFor =
        uniform.data.length <= MOST_SLIDERS && uniform.shape.length <= 1 ? slidersFor : textFor;
      return labelled(
        name,
        inputsFor(uniform, name, (read) => choose(name, read)),
      );
    });
  const textures = playback.textures.map((name) => {
    const picker = element("input", { type: "file", accept: "image/*", ariaLabel: name });
    picker.onchange = () =>
      picker.files?.length &&
      choose(name, () => createImageBitmap(/** @type {FileList} */ (picker.files)[0]));
    return labelled(name, [picker]);
  });
  return [...uniforms, ...textures];
}

/** @param {Playback} playback @param {string} path @param {SceneValue} value */
export function setAt(playback, path, value) {
  const [name, ...members] = path.split(".");
  playback.set(
    name,
    members.reduceRight((/** @type {any} */ inner, member) => ({ [member]: inner }), value),
  );
}

/** @param {string} name @param {HTMLElement[]} inputs */
function labelled(name, inputs) {
  return element("fieldset", { name }, element("code", {}, name), ...inputs);
}

/**
 * @param {Uniform} uniform
 * @param {string} name
 * @param {(read: () => SceneValue) => void} choose
 */
function slidersFor({ data, scalar, shape }, name, choose) {
  /** @param {number} i */
  const ariaLabel = (i) => (shape.length ? `${name}[${i}]` : name);
  const boxes = Array.from(/** @type {Float32Array} */ (data), (value, i) =>
    scalar === "bool"
      ? element("input", { type: "checkbox", checked: Boolean(value), ariaLabel: ariaLabel(i) })
      : element("input", {
          type: "number",
          step: scalar[0] === "f" ? "any" : "1",
          value: scalarText(value, scalar),
          ariaLabel: ariaLabel(i),
        }),
  );
  const read = () => {
    const values = boxes.map((box) =>
      scalar === "bool" ? box.checked : parseLiteral(box.value, name),
    );
    return shape.length ? values : values[0];
  };
  return boxes.flatMap((box) => {
    if (scalar === "bool") {
      box.onchange = () => choose(read);
      return box;
    }
    const slider = element("input", {
      type: "range",
      step: box.step,
      tabIndex: -1,
      ariaHidden: "true",
    });
    // Nothing declares a range, so it is one that holds the number in the box.
    const follow = () => {
      const value = Number(box.value);
      const reach = Math.max(scalar[0] === "f" ? 1 : 16, 2 * Math.abs(value));
      Object.assign(slider, { min: value < 0 ? -reach : 0, max: reach, value });
    };
    follow();
    box.onchange = () => {
      follow();
      choose(read);
    };
    slider.oninput = () => {
      box.value =
        scalar[0] === "f" ? String(Number(slider.valueAsNumber.toPrecision(3))) : slider.value;
      choose(read);
    };
    return [slider, box];
  });
}

/**
 * @param {Uniform} uniform
 * @param {string} name
 * @param {(read: () => SceneValue) => void} choose
 */
function textFor(uniform, name, choose) {
  const value = literalText(uniform, { scalar: uniform.scalar, shape: uniform.shape, lanes: [] });
  const box = element("input", { value, size: 32, ariaLabel: name });
  box.onchange = () => choose(() => parseLiteral(box.value, name));
  return [box];
}
