// Run by build.sh. Saves the process behind `toolkit eval`, and the one that sqlite processes start from.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const { Machine } = require("./machine.js");
const { OWNER, Processes, address, newId, toTags } = require("./processes.js");
const repl = require("./repl.js");
const { streams } = require("./streams.js");
const { luaString } = require("./waits.js");

const processes = new Processes(new Machine(Infinity, streams));

async function deliver(message) {
  const outcome = await processes.deliver({ from: OWNER, ...message }, { guard: (action) => action() });
  if (outcome.status !== "ok") throw new Error(`aos did not start: ${JSON.stringify(outcome)}`);
  return outcome.result.Output.data;
}

const spawn = (id) => deliver({ id, target: id, tags: [], data: "", spawn: true });

/** Run NAME.lua under a name of its own, so that its frames are not taken for the user's. */
function run(target, name, then = "") {
  const source = luaString(fs.readFileSync(path.join(__dirname, `${name}.lua`), "utf8"));
  const data = `assert(load(${source}, "=${name}"))()${then}`;
  return deliver({ id: newId(), target, tags: toTags({ Action: "Eval" }), data });
}

async function prepare() {
  await spawn(repl.ID);
  await run(repl.ID, "repl");
  processes.save(repl.ID, "repl");

  const [aos, sqlite] = [address("aos-"), address("sqlite-")];
  await spawn(aos);
  const exported = await run(aos, "sqlite", ".export()");
  await processes.add(sqlite, { owner: OWNER, tags: [], nonce: 0, module: "sqlite", watched: true });
  await run(sqlite, "sqlite", `.adopt(${luaString(exported)})`);
  processes.save(sqlite, "sqlite");
}

prepare();
