// Runs the steps of a plan. Only `read` and a failed `check` wait for the device.

import { FormatError } from "../errors.js";
import { evaluate } from "../expression.js";
import { failureAt } from "../outcomes.js";

/** @import { Call } from "../call.js" */

/** @param {Call} call @param {(step: DispatchStep | FrameStep) => void} dispatch */
export async function walkPlan(call, dispatch) {
  for (const wait of walkSteps(call.entry.steps, call, dispatch)) await wait;
}

/**
 * A generator, so that steps which do not wait cost no promise.
 * @param {Step[]} steps
 * @param {Call} call
 * @param {(step: DispatchStep | FrameStep) => void} dispatch
 * @returns {Generator<Promise<unknown>>}
 */
function* walkSteps(steps, call, dispatch) {
  const { variables, allocations } = call;
  /** @param {Expression} expression */
  const value = (expression) => evaluate(expression, variables);
  /** @type {ReadStep[]} */
  const reads = [];
  for (const [index, step] of steps.entries()) {
    switch (step.step) {
      case "dispatch":
      case "target":
      case "rename":
      case "pass":
        dispatch(step);
        break;
      case "repeat":
        for (let round = 0, count = value(step.count); round < count; round++) {
          variables.set(step.counter, round);
          yield* walkSteps(step.steps, call, dispatch);
        }
        break;
      case "while":
        yield* walkSteps(step.test, call, dispatch);
        while (value(step.condition)) {
          yield* walkSteps(step.steps, call, dispatch);
          yield* walkSteps(step.test, call, dispatch);
        }
        break;
      case "if":
        yield* walkSteps(value(step.condition) ? step.then : step.otherwise, call, dispatch);
        break;
      case "routine":
        call.routines.set(step.name, step.steps);
        break;
      case "call": {
        const own = Object.keys(step.lent).map((name) => call.allocation(name));
        for (const [name, other] of Object.entries(step.lent))
          allocations.set(name, call.allocation(other));
        try {
          yield* walkSteps(call.routines.get(step.routine) ?? [], call, dispatch);
        } finally {
          for (const [i, name] of Object.keys(step.lent).entries()) allocations.set(name, own[i]);
        }
        break;
      }
      case "set": {
        const values = Object.values(step.variables).map(value);
        for (const [i, name] of Object.keys(step.variables).entries())
          variables.set(name, values[i]);
        break;
      }
      case "swap": {
        const [first, second] = [call.allocation(step.first), call.allocation(step.second)];
        allocations.set(step.first, second).set(step.second, first);
        break;
      }
      case "alloc":
        call.allocate(step.buffer, value(step.bytes));
        break;
      case "copy": {
        const [source, target] = [call.allocation(step.source), call.allocation(step.target)];
        const [from, to] = [value(step.source_offset), value(step.target_offset)];
        const size = Math.min(value(step.bytes), source.size - from, target.size - to);
        if (size > 0) call.device.copy(source, from, target, to, size);
        break;
      }
      case "read":
        reads.push(step);
        if (steps[index + 1]?.step !== "read") yield readVariables(call, reads.splice(0));
        break;
      case "check":
        if (value(step.condition)) break;
        yield call.read([]); // An earlier failure on the device comes first.
        throw failureAt(call.module.descriptor.sites, step.site, step.values.map(value));
      default:
        throw new FormatError(`this wyn.js does not know the step ${JSON.stringify(step)}`);
    }
  }
}

/**
 * In one readback.
 * @param {Call} call
 * @param {ReadStep[]} steps
 */
async function readVariables(call, steps) {
  const words = await call.read(
    steps.map(({ buffer, offset }) => ({
      allocation: call.allocation(buffer),
      start: offset,
      end: offset + 4,
    })),
  );
  for (const [i, { variable }] of steps.entries())
    call.variables.set(variable, new Int32Array(words[i].buffer)[0]);
}
