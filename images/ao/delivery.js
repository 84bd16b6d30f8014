// The part of a messenger unit: delivers one message, then all that follows from it, oldest first.
"use strict";

const { isEval, moduleFor, newId, toTags } = require("./processes.js");
const { Waits } = require("./waits.js");

const MAX_HOPS = 64;
const MAX_DELIVERIES = 1000;
const MAX_PUSHED_TEXT = 16 << 20;
// Six bytes of JSON for each of these characters, and the rest of the report, still fit a reply.
const MAX_REPORTED_TEXT = 2 << 20;
const SHORT_TEXT = 256;
const COST_OF_AN_ITEM = 8;

const list = (value) => (Array.isArray(value) ? value.filter((item) => item && typeof item === "object") : []);
const text = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

function outgoing(message) {
  return {
    Target: text(message.Target),
    Anchor: text(message.Anchor),
    Tags: list(message.Tags).map((tag) => ({ name: text(tag.name), value: text(tag.value) })),
    Data: text(message.Data),
  };
}

class Delivery {
  /**
   * One for each message that ran: `id`, `process`, `from`, `spawn`, `status`, `truncated`, `result` or `cause`.
   * `resumes` marks those in which the first went on after a `receive`. The first has `waiting` if it is an Eval
   * that never came to its end.
   */
  steps = [];
  warnings = new Set();
  #truncated = false;
  #processes;
  #queue;
  #maxOutput;
  #dry;
  #asked = new Set();
  #pushed = 0;
  #pushedText = 0;
  #room;
  #clock;
  #first;
  #waits = new Waits();

  constructor(processes, message, { maxOutput, dry = false, clock = {} }) {
    this.#processes = processes;
    this.#first = { ...message, hops: 0 };
    this.#queue = [this.#first];
    this.#clock = clock;
    this.#maxOutput = maxOutput;
    this.#room = Math.min(2 * maxOutput, MAX_REPORTED_TEXT);
    this.#dry = dry;
  }

  /**
   * Deliver until nothing is left, and return null. With `ask`, stop at a target that is not here and return its
   * id: the host may have it in store. `each` sees every message's whole outcome.
   */
  async run({ guard, ask = false, each = () => {} }) {
    while (this.#queue.length) {
      const { target, spawn, hops } = this.#queue[0];
      const absent = !spawn && !this.#processes.has(target);
      if (absent && ask && /^[\w-]{43}$/.test(target) && !this.#asked.has(target)) {
        this.#asked.add(target);
        return target;
      }
      const message = this.#queue.shift();
      // Like a wallet on the network, an address with no process behind it just has messages sent to it.
      if (absent) continue;
      const outcome = await this.#processes.deliver(message, { guard, keep: !this.#dry, clock: this.#clock });
      outcome.resumes = this.#waits.note(message, outcome).includes(this.#first);
      each(outcome, message);
      this.#record(message, outcome);
      if (outcome.status === "interrupted") this.#abandon();
      if (outcome.status === "ok" && !this.#dry) this.#follow(message, outcome.result, hops + 1);
    }
    for (const message of this.#waits.unanswered) {
      if (message === this.#first && isEval(message)) this.steps[0].waiting = true;
      else this.warnings.add(`A handler in ${message.target} is still waiting at receive(): no reply came.`);
    }
    return null;
  }

  /** Give up, as if the next message had been interrupted. */
  stop() {
    this.#record(this.#queue.shift(), { status: "interrupted" });
    this.#abandon();
  }

  #abandon() {
    if (this.#queue.length) this.warnings.add(`Messages that were still waiting were dropped: ${this.#queue.length}.`);
    this.#queue = [];
  }

  #follow({ target: from, spawn, pushed, from: parent, tags }, result, hops) {
    if (spawn && pushed) {
      const carried = tags.filter(({ name }) => name === "Reference" || name.startsWith("X-"));
      const notice = [...carried, ...toTags({ Action: "Spawned", Process: from })];
      this.#push({ id: newId(), target: parent, from: parent, tags: notice, data: "", hops });
    }
    for (const { Target, Tags, Data, Anchor } of list(result.Messages).map(outgoing)) {
      this.#push({ id: newId(), target: Target, from, tags: Tags, data: Data, anchor: Anchor, hops });
    }
    for (const { Tags, Data } of list(result.Spawns).map(outgoing)) {
      const id = newId();
      this.#push({ id, target: id, from, tags: Tags, data: Data, spawn: true, module: moduleFor(Tags), hops });
    }
    if (list(result.Assignments).length) this.warnings.add("Assignments are not delivered between local processes.");
  }

  #push(message) {
    const size = message.tags.reduce((sum, tag) => sum + tag.name.length + tag.value.length, message.data.length);
    let limit = null;
    if (message.hops > MAX_HOPS) limit = `${MAX_HOPS} hops`;
    else if (++this.#pushed > MAX_DELIVERIES) limit = `${MAX_DELIVERIES} messages`;
    else if ((this.#pushedText += size) > MAX_PUSHED_TEXT) limit = `${MAX_PUSHED_TEXT >> 20} MiB of messages`;
    if (limit) this.warnings.add(`Delivery stopped at the limit of ${limit}; later messages were dropped.`);
    else this.#queue.push({ ...message, pushed: true });
  }

  #record({ id, target, from, spawn = false }, { status, cause, result, resumes }) {
    const step = { id, process: target, from, spawn, status, resumes, cause: cause?.slice(0, 500) };
    this.#truncated = false;
    if (result) {
      step.result = {
        Error: result.Error ? this.#cut(text(result.Error)) : null,
        Output: { data: this.#cut(text(result.Output?.data)) },
        Messages: this.#cutMessages(result.Messages),
        Spawns: this.#cutMessages(result.Spawns),
      };
    }
    this.steps.push({ ...step, truncated: this.#truncated });
  }

  #cut(string) {
    const limit = Math.max(Math.min(this.#maxOutput, this.#room), SHORT_TEXT);
    this.#room -= Math.min(string.length, limit) + COST_OF_AN_ITEM;
    if (string.length <= limit) return string;
    this.#truncated = true;
    const half = limit >> 1;
    const missing = Buffer.byteLength(string.slice(half, -half));
    // Through a Buffer, because a slice would keep the whole string alive.
    return Buffer.from(`${string.slice(0, half)}\n[${missing} bytes left out]\n${string.slice(-half)}`).toString();
  }

  #cutList(items, cut) {
    const kept = [];
    for (const item of items) {
      if (this.#room > 0) kept.push(cut(item));
      else this.#truncated = true;
    }
    return kept;
  }

  #cutMessages(messages) {
    return this.#cutList(list(messages).map(outgoing), ({ Target, Tags, Data }) => ({
      Target: this.#cut(Target),
      Tags: this.#cutList(Tags, ({ name, value }) => ({ name: this.#cut(name), value: this.#cut(value) })),
      Data: this.#cut(Data),
    }));
  }
}

module.exports = { Delivery, text };
