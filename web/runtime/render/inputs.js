// The mouse and the keyboard, as programs see them.

export const KEYBOARD_NAMES = ["keyboard", "iKeyboard"];
/** Rows for held, just pressed and toggled, and a column for each key code. */
export const KEY_TABLE = [3, 256];

const [HELD, PRESSED, TOGGLED] = [0, 256, 512];
const TYPED_IN = "input, textarea, select, [contenteditable]";

export class Inputs {
  #keys = new Uint8Array(KEY_TABLE[0] * KEY_TABLE[1]);
  #draggedTo = [0, 0];
  #clickedAt = [0, 0];
  #isHeld = false;
  #isNewClick = false;

  /**
   * For one frame, after which no press is new. The signs of the click's position tell whether it
   * lasts, and is new.
   */
  take() {
    const [x, y] = this.#clickedAt;
    const mouse = [...this.#draggedTo, this.#isHeld ? x : 0 - x, this.#isNewClick ? y : 0 - y];
    const keys = this.#keys.slice();
    this.#keys.fill(0, PRESSED, TOGGLED);
    this.#isNewClick = false;
    return { mouse, keys };
  }

  /** @param {HTMLCanvasElement} canvas @param {boolean} wantsKeys @param {AbortSignal} signal */
  listen(canvas, wantsKeys, signal) {
    /**
     * The centre of the pixel, as `frag_coord` has it.
     * @param {PointerEvent} event
     */
    const pixel = ({ offsetX, offsetY }) => [
      Math.floor((offsetX * canvas.width) / canvas.clientWidth) + 0.5,
      Math.floor((offsetY * canvas.height) / canvas.clientHeight) + 0.5,
    ];
    /** @param {PointerEvent} event */
    const press = (event) => {
      if (event.button !== 0) return;
      if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
      this.#draggedTo = this.#clickedAt = pixel(event);
      this.#isHeld = this.#isNewClick = true;
    };
    /** @param {PointerEvent} event */
    const move = (event) => {
      if (this.#isHeld) this.#draggedTo = pixel(event);
    };
    const release = () => {
      this.#isHeld = false;
    };
    canvas.addEventListener("pointerdown", press, { signal });
    canvas.addEventListener("pointermove", move, { signal });
    canvas.addEventListener("pointerup", release, { signal });
    canvas.addEventListener("pointercancel", release, { signal });
    if (wantsKeys) this.#listenToKeys(canvas, signal);
  }

  /** @param {HTMLCanvasElement} canvas @param {AbortSignal} signal */
  #listenToKeys(canvas, signal) {
    const keys = this.#keys;
    if (!canvas.hasAttribute("tabindex")) canvas.tabIndex = 0;
    /** @param {KeyboardEvent} event */
    const press = (event) => {
      const { keyCode, target } = event;
      if (keyCode > 255 || (target instanceof Element && target.closest(TYPED_IN))) return;
      const scrolls = keyCode >= 32 && keyCode <= 40;
      if (scrolls && target === canvas) event.preventDefault();
      if (event.repeat) return;
      keys[HELD + keyCode] = keys[PRESSED + keyCode] = 1;
      keys[TOGGLED + keyCode] ^= 1;
    };
    const view = canvas.ownerDocument.defaultView ?? window;
    view.addEventListener("keydown", press, { signal });
    view.addEventListener(
      "keyup",
      ({ keyCode }) => keyCode < 256 && keys.fill(0, keyCode, keyCode + 1),
      { signal },
    );
    view.addEventListener("blur", () => keys.fill(0, HELD, PRESSED), { signal });
  }
}
