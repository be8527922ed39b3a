// Where a program is kept: in the browser, for each example, and in a link.

import { deflateSync, Inflate } from "fflate";

const LONGEST_SHARED = 1 << 20;
const PIECE_BYTES = 1024;

/** Without storage, as in some private windows, nothing is kept. @param {string} key */
export function recall(key) {
  try {
    return localStorage.getItem(`wyn:${key}`);
  } catch {
    return null;
  }
}

/** @param {string} key @param {string | null} value */
export function keep(key, value) {
  try {
    if (value === null) localStorage.removeItem(`wyn:${key}`);
    else localStorage.setItem(`wyn:${key}`, value);
    return true;
  } catch {
    return false;
  }
}

/** @param {string} path Which gives its imports their meaning. @param {string} text */
export function linkTo(path, text) {
  const bytes = deflateSync(new TextEncoder().encode(text));
  const code = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return new URL(`#${new URLSearchParams({ path, code })}`, location.href).href;
}

/** Null if the address holds no program. */
export function readLink() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const code = fields.get("code");
  if (code === null) return null;
  const decoder = new TextDecoder();
  let text = "";
  const inflater = new Inflate((bytes) => {
    text += decoder.decode(bytes, { stream: true });
  });
  try {
    const bytes = Uint8Array.from(atob(code), (letter) => letter.charCodeAt(0));
    for (let at = 0; at < bytes.length && text.length <= LONGEST_SHARED; at += PIECE_BYTES)
      inflater.push(bytes.subarray(at, at + PIECE_BYTES), at + PIECE_BYTES >= bytes.length);
  } catch {
    throw new Error("the program in this link is damaged: was all of the link copied?");
  }
  if (text.length > LONGEST_SHARED) throw new Error("the program in this link is over 1 MiB");
  return { path: fields.get("path") ?? "", text };
}
