// The processes in this sandbox, and the part of a compute unit: it turns a message into what aos expects.
"use strict";

const { randomBytes } = require("node:crypto");
const fs = require("node:fs");
const path = require("node:path");
const { OutOfMemory } = require("./machine.js");
const { INSTALLED, withWatcher } = require("./waits.js");

// The loader replaces Date.now with a counter.
const now = Date.now;

const address = (name) => name.padEnd(43, "0");
const MODULES = { aos: address("local-aos-module-"), sqlite: address("local-sqlite-module-") };
const SCHEDULER = address("local-scheduler-");
// Signs what processes send, as a messenger unit does. Every local process trusts it.
const AUTHORITY = address("local-authority-");
const OWNER = address("local-owner-");

const savedFile = (name) => path.join(__dirname, `${name}.json`);
const newId = () => randomBytes(32).toString("base64url").replace(/^-/, "A");
const toTags = (object) => Object.entries(object).map(([name, value]) => ({ name, value }));

/** `tags`, with the protocol's own and `more` in place of any of the same name. */
function withTags(tags, more) {
  const fixed = { "Data-Protocol": "ao", Variant: "ao.TN.1", ...more };
  return [...tags.filter((tag) => !Object.hasOwn(fixed, tag.name)), ...toTags(fixed)];
}

/** The module that a process asks for when it spawns another. */
const moduleFor = (tags) => (tags.some(({ name, value }) => name === "Module" && value === MODULES.sqlite) ? "sqlite" : "aos");

const isEval = ({ tags }) => tags.some(({ name, value }) => name === "Action" && value === "Eval");

function describe(thrown) {
  if (thrown?.interrupted) return { status: "interrupted" };
  if (thrown instanceof OutOfMemory) return { status: "memory_limit" };
  if (thrown?.name === "ExitStatus") return { status: "crashed", cause: `called os.exit(${thrown.status})` };
  return { status: "crashed", cause: `stopped the module: ${thrown?.message ?? JSON.stringify(thrown)}` };
}

class Processes {
  #machine;
  #all = new Map();

  constructor(machine) {
    this.#machine = machine;
  }

  has(id) {
    return this.#all.has(id);
  }

  get(id) {
    return this.#all.get(id);
  }

  /**
   * Add a process whose snapshot is still to be filled. `record` is its `owner`, `tags` and `nonce`, its `module`
   * unless that is aos, and `watched` once it has waits.lua.
   */
  async add(id, record, size = 0) {
    this.remove(id);
    this.#all.set(id, { record, snapshot: await this.#machine.allocate(size) });
  }

  /** Write a process to a file, at build time. */
  save(id, name) {
    const { record, snapshot } = this.#all.get(id);
    const pieces = [];
    for (let page = { next: 0 }; page.next !== null; pieces.push(...page.pieces)) page = snapshot.pack(page.next);
    fs.writeFileSync(savedFile(name), JSON.stringify({ record, size: snapshot.size, pieces }));
  }

  /** Add a process with the memory that `save` wrote, and by default its record. */
  async restore(id, name, record) {
    const saved = JSON.parse(fs.readFileSync(savedFile(name), "utf8"));
    await this.add(id, record ?? saved.record, saved.size);
    this.#all.get(id).snapshot.unpack(saved.pieces);
  }

  remove(id) {
    this.#machine.release(this.#all.get(id)?.snapshot);
    this.#all.delete(id);
  }

  /**
   * Evaluate `message`: `id`, `target`, `from`, `tags` and `data`; `pushed` if a process sent it; `spawn` if it
   * creates its target, from `module`; `cron` if a schedule sent it. `clock` may have a `height` and a `timestamp`.
   * Returns `status`, the `signals` of waits.lua, and the module's `result` if it got as far as one.
   */
  async deliver(message, { guard, keep = true, clock = {} }) {
    const { id, target, from, data, pushed, spawn } = message;
    const owner = pushed ? AUTHORITY : from;
    const module = (spawn ? message.module : this.#all.get(target).record.module) ?? "aos";
    const moduleId = MODULES[module];
    const tags = withTags(message.tags, {
      ...(spawn ? { Type: "Process", Module: moduleId, Scheduler: SCHEDULER } : { Type: "Message" }),
      ...(pushed && { "From-Process": from, "From-Module": MODULES[this.#all.get(from)?.record.module ?? "aos"] }),
    });
    if (spawn) tags.push({ name: "Authority", value: AUTHORITY });
    let outcome;
    try {
      if (spawn) {
        const record = { owner, tags, nonce: 0, module };
        await (module === "sqlite" ? this.restore(target, module, record) : this.add(target, record));
      }
      const { record, snapshot } = this.#all.get(target);
      const fields = {
        Id: id,
        Target: target,
        Owner: owner,
        From: from,
        Tags: tags,
        Data: data,
        Anchor: message.anchor ?? "",
        Module: moduleId,
        Nonce: record.nonce,
        Epoch: 0,
        Timestamp: clock.timestamp ?? now(),
        "Block-Height": clock.height ?? 1,
        Cron: message.cron ?? false,
        "Read-Only": !keep,
        ...(pushed && { "Forwarded-By": AUTHORITY }),
      };
      const env = {
        Process: { Id: target, Owner: record.owner, Tags: record.tags },
        Module: { Id: moduleId, Owner: AUTHORITY, Tags: toTags({ "Data-Protocol": "ao", Type: "Module" }) },
      };
      const run = (Data, wanted) => this.#machine.evaluate(snapshot, { ...fields, Data }, env, { module, guard, keep: wanted });
      let result = null;
      if (!record.watched && !spawn && isEval(message)) {
        const installed = () => this.#machine.signals.includes(INSTALLED);
        result = await run(withWatcher(data), () => keep && installed());
        // If aos did not evaluate it, as for a stranger, the process must see the message as it was sent.
        if (!installed()) result = null;
        else if (keep && !result.Error) record.watched = true;
      }
      result ??= await run(data, () => keep);
      if (keep && !result.Error) record.nonce++;
      outcome = { status: result.Error ? "error" : "ok", result };
    } catch (thrown) {
      outcome = describe(thrown);
    }
    if (spawn && outcome.status !== "ok") this.remove(target);
    return { ...outcome, signals: this.#machine.signals };
  }
}

module.exports = { OWNER, Processes, address, isEval, moduleFor, newId, toTags };
