// Arrays of zeros, which a picture gets for whatever it is not given.

import { ArgumentError } from "../errors.js";
import { product } from "../expression.js";
import { SCALARS } from "../scalars.js";

export class Zeros {
  /** @param {number[]} sizes */
  constructor(sizes) {
    this.sizes = sizes;
  }
}

/** @param {number[]} sizes */
export function zeros(...sizes) {
  if (!sizes.every((size) => Number.isInteger(size) && size >= 0)) {
    throw new ArgumentError(`\`zeros\` takes the size of each dimension, not ${sizes.join(", ")}`);
  }
  return new Zeros(sizes);
}

/** @param {Field} field @param {number[]} sizes The outer ones. The type gives any others. */
export function zeroArray(field, sizes) {
  const inner = field.shape.slice(sizes.length).filter((size) => typeof size === "number");
  const shape = [...sizes, ...inner, ...field.lanes];
  return { data: new SCALARS[field.scalar].Host(product(shape)), shape };
}
