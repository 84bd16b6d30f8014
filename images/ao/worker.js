// The AO worker. Besides `eval` and `definitions` it has the operations that toolkit/languages/ao uses:
//
//   deliver  `message`, `dry`, `ask`, `clock`    Run a message and all that follows from it
//   resume   `stop`                              Go on after a reply with `needs`, or give up
//   export   `process`, `address`                A process's record and size, and the next pieces of its memory
//   import   `process`, `record`, `size`, `pieces`   The reverse; only the first request has `record` and `size`
//   forget   `processes`                         Drop these
"use strict";

const fs = require("node:fs");
const net = require("node:net");
const readline = require("node:readline");

const guardFor = require("./interrupts.js").listen();
const { Delivery } = require("./delivery.js");
const { Machine, OutOfMemory } = require("./machine.js");
const { Processes } = require("./processes.js");
const repl = require("./repl.js");
const { streams } = require("./streams.js");

const machine = new Machine(Number(process.argv[2]) * 2 ** 20, streams);
const processes = new Processes(machine);
let delivery = null;

async function proceed(guard, ask) {
  const needs = await delivery.run({ guard, ask });
  if (needs) return { data: { needs } };
  const { steps, warnings } = delivery;
  delivery = null;
  return { data: { steps, warnings: [...warnings] } };
}

const operations = {
  eval: (request, guard) => repl.evaluate(processes, request, guard),
  definitions: (request, guard) => repl.definitions(processes, request, guard),

  deliver({ message, dry, ask, clock, max_output: maxOutput }, guard) {
    delivery = new Delivery(processes, message, { maxOutput, dry, clock });
    return proceed(guard, ask);
  },

  resume({ stop }, guard) {
    if (stop) delivery.stop();
    return proceed(guard, true);
  },

  export({ process: id, address }) {
    const { record, snapshot } = processes.get(id);
    return { data: { record, size: snapshot.size, ...snapshot.pack(address) } };
  },

  async import({ process: id, record, size, pieces }) {
    if (record) await processes.add(id, record, size);
    const { snapshot } = processes.get(id);
    snapshot.unpack(pieces);
    return { data: { size: snapshot.size } };
  },

  forget({ processes: ids }) {
    for (const id of ids) processes.remove(id);
    globalThis.gc();
    return { data: {} };
  },
};

async function answer(request) {
  try {
    if (!Object.hasOwn(operations, request.op)) throw new Error(`AO has no operation "${request.op}"`);
    streams.dropInput();
    return await operations[request.op](request, guardFor(request.id));
  } catch (error) {
    if (error instanceof OutOfMemory) return { status: "memory_limit" };
    return { error: { type: "WorkerError", message: String(error.message), backtrace: [] } };
  }
}

const reply = (id, body) => fs.writeFileSync(4, `\n${id} ${JSON.stringify(body)}\n`);

async function serve() {
  await machine.start();
  reply(0, {});
  for await (const line of readline.createInterface({ input: new net.Socket({ fd: 3, writable: false }) })) {
    const request = JSON.parse(line);
    reply(request.id, await answer(request));
    // After the reply, which an interrupt is waiting for: gives back the memory of a message that was stopped.
    await machine.start();
  }
  process.exit(0);
}

serve();
