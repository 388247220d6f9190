// Compiles the C library in ../native to dist/wasm.js. `npm install` and `npm pack` run this.
// It is not the `prepare` script, which npm would ask the packed file's users to approve.
import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const COMPILER = process.env.CLANG || "clang";
const SYSROOT = process.env.WASI_SYSROOT;
const TARGET = [
  "--target=wasm32-wasi",
  ...(SYSROOT ? [`--sysroot=${SYSROOT}`] : []),
  "-mexec-model=reactor",
];
const EXPORTS = [
  ...["malloc", "free", "tb_open", "tb_model_task", "tb_n_labels", "tb_label", "tb_threshold"],
  ...["tb_labels_are_integers", "tb_abstains", "tb_predictor_new", "tb_predict"],
  ...["tb_predict_proba", "tb_predict_proba_many"],
];
const OPTIONS = [
  ...["-std=c11", "-O3", "-DNDEBUG", "-I../native/include"],
  // Every engine that has SIMD has the other two.
  ...["-msimd128", "-mnontrapping-fptoint", "-msign-ext"],
  ...["-mllvm", "-unroll-runtime=false"], // engines unroll loops themselves
  // With the stack first, an overflow leaves the memory and traps, and cannot overwrite a model.
  `-Wl,--stack-first,-z,stack-size=${2 ** 20}`,
  "-Wl,--strip-all",
  ...EXPORTS.map((name) => `-Wl,--export=${name}`),
];
const NO_TOOLCHAIN = `Building textblend needs clang, lld and wasi-libc. On Debian or Ubuntu, run:

    apt-get install clang lld wasi-libc libclang-rt-dev-wasm32

Elsewhere, set CLANG to the clang of the WASI SDK. A packed file installs without any of this.`;
const LINKED = `
dist/wasm.js also holds parts of wasi-libc. Its dlmalloc, by Doug Lea, is in the public domain.
Its musl is under the licence above, with these notices:

Copyright (c) 2005-2020 Rich Felker, et al.
Copyright (c) 2017-2018 Arm Limited
`;

function fail(message) {
  console.error(message);
  process.exit(1);
}

function compile(parameters, input) {
  const command = [...TARGET, ...parameters, "-o", "dist/core.wasm"];
  const { error, status, stderr } = spawnSync(COMPILER, command, { input, encoding: "utf8" });
  const wasm = status === 0 && readFileSync("dist/core.wasm");
  rmSync("dist/core.wasm", { force: true });
  return { wasm, messages: stderr || error?.message || "" };
}

process.chdir(fileURLToPath(new URL(".", import.meta.url)));
mkdirSync("dist", { recursive: true });

const trial = compile(["-x", "c", "-"], "#include <stdlib.h>");
if (!trial.wasm) fail(`${trial.messages}\n\n${NO_TOOLCHAIN}`);

const sources = readdirSync("../native/src", { recursive: true }).filter((name) => name.endsWith(".c"));
const { wasm, messages } = compile([...OPTIONS, ...sources.sort().map((c) => `../native/src/${c}`)]);
if (!wasm) fail(messages);
process.stderr.write(messages);

const imports = WebAssembly.Module.imports(new WebAssembly.Module(wasm)).map(({ name }) => name);
if (imports.length) fail(`The C library may make no system call, but needs ${imports.join(", ")}.`);

// As a module, it is found by every bundler and runtime without any configuration.
writeFileSync("dist/wasm.js", `export default "${wasm.toString("base64")}";\n`);
writeFileSync("LICENSE", readFileSync("../LICENSE", "utf8") + LINKED);
