// Follows messages that wait at `receive`, by the signals of waits.lua.
//
// That code goes into a process inside its owner's first Eval, so handlers see no extra message, and a process
// from an older store gets it in the same way.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

const INSTALLED = "installed";

const escape = (character) => `\\${String(character.charCodeAt(0)).padStart(3, "0")}`;
const luaString = (string) => `"${string.replace(/["\\\r\n\0]/g, escape)}"`;
const WATCHER = luaString(fs.readFileSync(path.join(__dirname, "waits.lua"), "utf8"));

/** The data of an Eval that installs waits.lua, and then has aos evaluate `code` as it would have. */
function withWatcher(code) {
  const install = `pcall(load(${WATCHER}, "=waits")) pcall(os.remove, "toolkit:${INSTALLED}")`;
  return `${install} return require(".eval")(ao)({ Data = ${luaString(code)} })`;
}

/** The waits that began in one delivery. */
class Waits {
  /** The message that each waiting coroutine was started for. */
  #starters = new Map();

  /** Take note of a message's outcome. Returns the earlier messages that it let go on. */
  note(message, { status, signals = [] }) {
    const resumed = new Map();
    for (const signal of signals) {
      const [, kind, thread] = /^(wait|resume):(.*)/.exec(signal) ?? [];
      const key = `${message.target} ${thread}`;
      if (kind === "resume") {
        resumed.set(key, this.#starters.get(key));
        this.#starters.delete(key);
      } else if (kind === "wait" && status === "ok") {
        this.#starters.set(key, resumed.get(key) ?? message);
      }
    }
    return [...resumed.values()];
  }

  get unanswered() {
    return [...this.#starters.values()];
  }
}

module.exports = { INSTALLED, Waits, luaString, withWatcher };
