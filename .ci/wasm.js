// Runs each case of wasm.rs in an instance of its own, since a panic leaves one unusable.
const { readFileSync } = require("node:fs");

const compiled = new WebAssembly.Module(readFileSync(process.argv[2]));
const cases = WebAssembly.Module.exports(compiled).filter((it) => it.kind === "function");
if (cases.length === 0) throw new Error("the module has no cases");

for (const { name } of cases) {
  const print = (start, length) =>
    console.log(new TextDecoder().decode(new Uint8Array(exports.memory.buffer, start, length)));
  const { exports } = new WebAssembly.Instance(compiled, { host: { print } });
  try {
    exports[name]();
    console.log(`ok: ${name}`);
  } catch (error) {
    console.log(`FAILED: ${name}: ${error.message}`);
    process.exitCode = 1;
  }
}
