// One instance of an aos module under @permaweb/ao-loader, which all processes take turns in.
//
// A process's snapshot is the truth, and the instance is a cache of the last one that ran. A message changes
// the snapshot only after it has succeeded, so whatever stops it, rolling back is forgetting that cache.
// The instance's heap and all the snapshots together stay within `budget`, so the kernel never has to step in.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const { Snapshot, heapRanges, sizeOf } = require("./snapshot.js");

const FORMAT = "wasm64-unknown-emscripten-draft_2024_02_15";
const PAGE = 65536;
const STACK = 64n << 20n;
const ENOENT = 44;
// The loader grows the memory by at least this factor.
const GROWTH = 1.2;
// Decoding and parsing a result takes this many times its size.
const RESULT_COPIES = 4;
const SMALL_RESULT = 1 << 20;
const SPARE = 16 << 20;
const SIGNAL = "toolkit:";
const MAX_SIGNAL = 100;
const MAX_SIGNALS = 1000;

class OutOfMemory extends Error {}

/** Returns a function that undoes the loader's changes to the globals, each of which keeps an instance alive. */
function rememberGlobals() {
  const names = new Set(Object.getOwnPropertyNames(globalThis));
  const originals = [Date.now, Math.random, console.log];
  return () => {
    [Date.now, Math.random, console.log] = originals;
    for (const name of Object.getOwnPropertyNames(globalThis)) if (!names.has(name)) delete globalThis[name];
  };
}

function compile(name) {
  // A module with one 64-bit memory. Node 24 has that built in, and no longer knows the flag.
  if (!WebAssembly.validate(Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0, 5, 3, 1, 4, 0))) {
    require("node:v8").setFlagsFromString("--experimental-wasm-memory64");
  }
  return new WebAssembly.Module(fs.readFileSync(path.join(__dirname, `${name}.wasm`)));
}

class Machine {
  /** By name: the `compiled` module, and the `blank` snapshot that a new process starts from. */
  #modules = new Map();
  #current = "aos";
  #loader = require("@permaweb/ao-loader");
  #restoreGlobals = rememberGlobals();
  #budget;
  #streams;
  #exports = null;
  #heapStart = 0;
  #handle = null;
  #loaded = null;
  #refused = false;
  #snapshots = new Set();
  /** What waits.lua signalled during the latest message. */
  signals = [];

  /** `streams` has `write(fd, bytes)` and `read(count)`, for Lua's `io`. */
  constructor(budget, streams) {
    this.#budget = budget;
    this.#streams = streams;
  }

  get #buffer() {
    return this.#exports.memory.buffer;
  }

  /**
   * Give a module with a small stack one like that of aos, before its heap is used. The loader puts each message on
   * the stack, and the sqlite module's 64 KiB would overflow into its static data without a word.
   */
  #enlargeStack() {
    const exports = this.#exports;
    exports.emscripten_stack_init();
    const base = exports.emscripten_stack_get_base();
    const missing = STACK - (base - exports.emscripten_stack_get_end());
    this.#heapStart = Number(base + missing);
    if (exports.sbrk(missing) !== base) throw new OutOfMemory();
    exports._emscripten_stack_restore(base + missing);
  }

  /** What the budget leaves if the memory is `size` bytes long. */
  #room(size = this.#buffer.byteLength) {
    let room = this.#budget - (size - this.#heapStart);
    for (const snapshot of this.#snapshots) room -= snapshot.bytes.length;
    return room;
  }

  #ranges() {
    const data = [0, Number(this.#exports.emscripten_stack_get_end())];
    return [data, ...heapRanges(this.#buffer, this.#heapStart, Number(this.#exports.sbrk(0n)))];
  }

  #replaceImports(env) {
    const resize = env.emscripten_resize_heap;
    env.emscripten_resize_heap = (size) => {
      if (this.#room(Math.max(Number(size), this.#buffer.byteLength * GROWTH) + PAGE) >= 0) return resize(size);
      this.#refused = true;
      return 0;
    };
    // There are no files. The loader says so asynchronously, which costs 40 MiB of heap and would let the rest
    // of the message run where no interrupt reaches it.
    env.__asyncjs__weavedrive_open = env.__asyncjs__weavedrive_read = env.__asyncjs__weavedrive_close = () => 0;
    env.__syscall_openat = () => -ENOENT;
    env.__syscall_unlinkat = (folder, pointer) => {
      const [name] = Buffer.from(this.#buffer, Number(pointer)).toString("latin1", 0, MAX_SIGNAL).split("\0");
      if (name.startsWith(SIGNAL) && this.signals.length < MAX_SIGNALS) this.signals.push(name.slice(SIGNAL.length));
      return -ENOENT;
    };
    const transfer = (move) => (fd, vectors, count, result) => {
      const view = new DataView(this.#buffer);
      let total = 0;
      for (let index = 0; index < count; index++) {
        const [start, length] = [0, 8].map((at) => Number(view.getBigUint64(Number(vectors) + index * 16 + at, true)));
        total += move(fd, Buffer.from(this.#buffer, start, length), index);
      }
      view.setBigUint64(Number(result), BigInt(total), true);
      return 0;
    };
    env.fd_write = transfer((fd, bytes) => (this.#streams.write(fd, bytes), bytes.length));
    // The second vector is the C library's read-ahead, which would carry this input into the next message.
    env.fd_read = transfer((fd, bytes, index) => this.#streams.read(index ? 1 : bytes.length).copy(bytes));
    return resize;
  }

  /** Refuse a result that could not be parsed within the budget. */
  #checkResult(pointer) {
    const length = new Uint8Array(this.#buffer, Number(pointer)).indexOf(0);
    if (length > SMALL_RESULT && length * RESULT_COPIES > this.#room()) throw new OutOfMemory();
    return pointer;
  }

  /** Make an instance if there is none. */
  async start() {
    if (this.#handle) return;
    if (this.#modules.size) globalThis.gc();
    if (!this.#modules.has(this.#current)) this.#modules.set(this.#current, { compiled: compile(this.#current) });
    const module = this.#modules.get(this.#current);
    const instantiate = (imports, receive) => {
      const resize = this.#replaceImports(imports.env);
      const { exports } = new WebAssembly.Instance(module.compiled, imports);
      this.#exports = { ...exports, resize };
      const handle = (message, env) => this.#checkResult(exports.handle(message, env));
      const construct = () => (this.#enlargeStack(), exports.__wasm_call_ctors());
      return receive({ exports: { ...exports, handle, __wasm_call_ctors: construct } });
    };
    this.#handle = await this.#loader(instantiate, { format: FORMAT, UNSAFE_MEMORY: true, printErr() {} });
    if (!module.blank) {
      module.blank = new Snapshot();
      module.blank.read(this.#buffer, this.#ranges());
    }
  }

  /** Drop the instance: a memory cannot shrink, and a call that was cut short leaves the loader in disarray. */
  #discard() {
    this.#exports = this.#handle = this.#loaded = null;
    this.#restoreGlobals();
  }

  /** Start again with a small memory, if that is what it takes to have `size` bytes to spare. */
  async #makeRoom(size) {
    await this.start();
    if (this.#room() >= size) return;
    this.#discard();
    await this.start();
    if (this.#room() < size) throw new OutOfMemory();
  }

  /** A snapshot with room for `size` bytes. It counts toward the budget until it is released. */
  async allocate(size) {
    await this.#makeRoom(size);
    const snapshot = new Snapshot();
    snapshot.reserve(size);
    this.#snapshots.add(snapshot);
    return snapshot;
  }

  release(snapshot) {
    this.#snapshots.delete(snapshot);
  }

  #needed(snapshot) {
    return Math.max(snapshot.ranges.length ? snapshot.end * GROWTH : 0, this.#heapStart) + SPARE;
  }

  #load(snapshot) {
    const source = snapshot.ranges.length ? snapshot : this.#modules.get(this.#current).blank;
    if (source.end > this.#buffer.byteLength) {
      if (this.#room(source.end) < 0 || !this.#exports.resize(BigInt(source.end))) throw new OutOfMemory();
    }
    source.write(this.#buffer);
  }

  #commit(snapshot) {
    const ranges = this.#ranges();
    if (sizeOf(ranges) > this.#room() + snapshot.bytes.length) throw new OutOfMemory();
    snapshot.read(this.#buffer, ranges);
    this.#loaded = snapshot;
  }

  /**
   * Evaluate one message in the process that `snapshot` holds, or in a new one if it is empty.
   * `guard` runs the part that may be interrupted. As on a compute unit, a result with an `Error` changes nothing.
   * Nor does one for which `keep()` is false afterwards.
   */
  async evaluate(snapshot, message, env, { module, guard, keep }) {
    this.signals = [];
    if (module !== this.#current) this.#discard();
    this.#current = module;
    // Room that another process, or a failed message, made the memory take would be missing for the snapshot.
    if (this.#handle && this.#loaded !== snapshot && this.#buffer.byteLength > this.#needed(snapshot)) this.#discard();
    await this.start();
    this.#refused = false;
    try {
      if (this.#loaded !== snapshot) this.#load(snapshot);
      this.#loaded = null;
      // aos throws a string when it fails outside a handler, and is in good order afterwards.
      const result = await guard(() => this.#handle(null, message, env)).catch((thrown) => {
        if (typeof thrown !== "string") throw thrown;
        return { Error: thrown };
      });
      if (result.Error && this.#refused) throw new OutOfMemory();
      this.#exports.fflush(0n);
      if (!result.Error && keep()) this.#commit(snapshot);
      return result;
    } catch (error) {
      this.#discard();
      // Out of memory outside a protected call, the module aborts or answers with something other than JSON.
      throw this.#refused && !error?.interrupted ? new OutOfMemory() : error;
    }
  }
}

module.exports = { Machine, OutOfMemory };
