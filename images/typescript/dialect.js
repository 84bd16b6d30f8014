// Turns TypeScript into JavaScript, line for line, at the REPL and for `require`. It takes the place of
// JavaScript's file of this name.
"use strict";

const { readFileSync } = require("node:fs");
const Module = require("node:module");
const { compileFunction } = require("node:vm");

const NAMESPACE = /(?:^|[;{}])[ \t]*(?:export\s+)?(?:namespace|module)\s+[\w$.]+\s*\{/gm;
const NO_NAMESPACES = "A namespace cannot run here. Use an object or a module, or `declare` it if it has only types.";

const loaded = new Map();

/** Loads a package into this file's realm, where the user's code cannot replace what the package relies on. */
function loadPrivately(name, parent) {
  if (Module.isBuiltin(name)) return require(name);
  const filename = Module.createRequire(parent).resolve(name);
  if (!loaded.has(filename)) {
    const module = { exports: {} };
    loaded.set(filename, module);
    const source = `${readFileSync(filename, "utf8")}\n//# sourceURL=${filename}`;
    const run = new Function("require", "module", "exports", source);
    run.call(module.exports, (inner) => loadPrivately(inner, filename), module, module.exports);
  }
  return loaded.get(filename).exports;
}

const { transform } = loadPrivately("sucrase", `${__dirname}/`);

function compile(source, options) {
  const { code } = transform(source, { disableESTransforms: true, ...options });
  // Sucrase drops a namespace without a word, and the code in it would never run.
  if (source.match(NAMESPACE)?.length > (code.match(NAMESPACE)?.length ?? 0)) throw new SyntaxError(NO_NAMESPACES);
  return code;
}

function translate(source) {
  try {
    // A later evaluation may use an import that this one does not.
    return { code: compile(source, { transforms: ["typescript"], keepUnusedImports: true }) };
  } catch ({ message, loc }) {
    const place = { line: loc?.line ?? 1, column: loc?.column ?? 1 };
    return { failure: { type: "SyntaxError", message: message.replace(/ \(\d+:\d+\)$/, ""), ...place } };
  }
}

function compiles(code) {
  try {
    return Boolean(compileFunction(code));
  } catch {
    return false;
  }
}

/** A file runs as CommonJS, the only kind of module whose loading Node 20 lets us change on this thread. */
function loadFile(module, filePath) {
  const source = readFileSync(filePath, "utf8").replace(/^\uFEFF?(#!.*)?/, "");
  let code = compile(source, { transforms: ["typescript", "imports"], preserveDynamicImport: true, filePath });
  if (module.id === "." && code.includes("await") && !compiles(code)) {
    // An `await` that never ends must fail the program, with the code that Node gives a module for that.
    const watch = 'const $unfinished = () => (process.exitCode ||= 13); process.on("beforeExit", $unfinished);';
    code = `${watch} (async () => { ${code}\n})().then(() => process.off("beforeExit", $unfinished));`;
  }
  module._compile(code, filePath, "commonjs");
}

for (const extension of [".ts", ".mts", ".cts"]) Module._extensions[extension] = loadFile;

// TypeScript has code import "./name.js" when it means the file name.ts.
const { _resolveFilename: resolveFilename } = Module;
Module._resolveFilename = function (request, ...rest) {
  try {
    return resolveFilename.call(this, request, ...rest);
  } catch (error) {
    if (!/^[./].*\.[cm]?js$/.test(request)) throw error;
    try {
      return resolveFilename.call(this, request.replace(/js$/, "ts"), ...rest);
    } catch {
      throw error;
    }
  }
};

/** The exports of the TypeScript file that `specifier` names, as `import` gives them. Null for anything else. */
function importOwn(specifier, userRequire) {
  let file;
  try {
    file = userRequire.resolve(specifier);
  } catch {
    return null;
  }
  if (!/\.[cm]?ts$/.test(file)) return null;
  const exported = userRequire(file);
  return exported?.__esModule ? exported : { ...exported, default: exported };
}

module.exports = { importOwn, translate };
