// Runs each test of the module in a process of its own, since a panic ends the module and a busy
// chain may never give way. `runner.mjs NAME` runs one in this process.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import * as bindings from "./target/bindings/creditflow_wasm.js";

const { default: _init, initSync, ...tests } = bindings;
const [, script, only] = process.argv;
only ? runOne(tests[only]) : runAll(Object.keys(tests));

function runAll(names) {
  const failed = names.filter((name) => {
    const options = { encoding: "utf8", timeout: 60_000 };
    const { status, stdout, stderr, error } = spawnSync(process.execPath, [script, name], options);
    console.log(`${status === 0 ? "ok" : "FAILED"} ${name} ${stdout}${stderr}${error ?? ""}`.trim());
    return status !== 0;
  });
  console.log(`${names.length - failed.length} passed, ${failed.length} failed`);
  process.exitCode = names.length > 0 && failed.length === 0 ? 0 : 1;
}

// A test passes if it began something, finished all of it, and left nothing that keeps node alive.
function runOne(test) {
  const realSetTimeout = setTimeout;
  let [begun, finished, timersSet, timerScale] = [0, 0, 0, 1];
  globalThis.setTimeout = (handler, millis, ...rest) => {
    timersSet++;
    return realSetTimeout(handler, millis * timerScale, ...rest);
  };
  globalThis.runner = {
    begin: () => begun++,
    finish: () => finished++,
    fail(message) {
      console.error(message);
      process.exit(1);
    },
    note: (text) => console.log(`(${text})`),
    scaleTimers: (factor) => (timerScale = factor),
    timersSet: () => timersSet,
    delay(millis) {
      const start = performance.now();
      return new Promise((done) => realSetTimeout(() => done(performance.now() - start), millis));
    },
  };
  process.on("beforeExit", () => {
    if (begun === 0 || finished < begun) runner.fail("stuck: nothing was woken, and no timer is set");
  });
  const module = readFileSync(new URL("target/bindings/creditflow_wasm_bg.wasm", import.meta.url));
  initSync({ module });
  test();
}
