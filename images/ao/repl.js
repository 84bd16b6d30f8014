// The operations that every runtime has, on one process whose owner is the user.
"use strict";

const fs = require("node:fs");
const { Delivery, text } = require("./delivery.js");
const { OWNER, address, newId, toTags } = require("./processes.js");
const { plain } = require("./streams.js");

const ID = address("local-process-");
const FRAME_MARK = "\n\0frame "; // As in repl.lua.

const evalMessage = (data) => ({ id: newId(), target: ID, from: OWNER, tags: toTags({ Action: "Eval" }), data });

/** Loading the process that prepare.js saved is much quicker than starting aos. */
async function load(processes) {
  if (!processes.has(ID)) await processes.restore(ID, "repl");
}

function cut(string, limit) {
  if (string.length <= limit) return string;
  const half = Math.min(limit, 2 << 20) >> 1;
  const end = string.length - half;
  return [string.slice(0, half), Buffer.byteLength(string.slice(half, end)), string.slice(end)];
}

/** A Lua error without what aos puts in front of it. */
function luaError(result) {
  return plain(text(result.Error)).replace(/^[^]*?\n\nerror:\n(\[string "\.handlers"\]:\d+: )*/, "");
}

function failure({ status, cause, result }) {
  if (status === "error") return luaError(result);
  return status === "crashed" ? `The message ${cause}` : "The message needed more memory than the limit leaves";
}

async function evaluate(processes, { code, max_output: maxOutput }, guard) {
  await load(processes);
  const limit = Math.min(maxOutput, 2 << 20);
  const reply = { values: [], warnings: [] };
  const each = (outcome, { hops, target }) => {
    const { status, result, resumes } = outcome;
    if (status === "ok") {
      // `test` is aos's dump of the lines in `data`, and tells an empty string from no value.
      const value = plain(text(result.Output?.data));
      const given = value || (result.Output?.test ?? "{}") !== "{}";
      if ((hops === 0 && given) || (resumes && value)) reply.values.push(cut(value, limit));
      else if (value) fs.writeSync(1, target === ID ? `${value}\n` : `${target}: ${value}\n`);
    } else if (hops > 0 && !resumes) {
      if (status === "interrupted") reply.reason = "the code itself ran, and a message that followed from it was undone";
      else reply.warnings.push(`A message to ${target} failed: ${failure(outcome).split(FRAME_MARK)[0].slice(0, 1000)}`);
    } else {
      if (resumes) reply.warnings.push("What the code did before its last receive() was kept.");
      else {
        reply.state = "rolled_back";
        reply.reason = "the message was undone, so the process is as it was before";
      }
      if (status === "memory_limit") reply.status = status;
      else if (status !== "interrupted") {
        const [message, ...backtrace] = failure(outcome).split(FRAME_MARK);
        const type = status === "error" ? "LuaError" : "Trap";
        reply.error = { type, message: cut(message, limit), backtrace };
      }
    }
  };
  const delivery = new Delivery(processes, evalMessage(code.replace(/^#!/, "--")), { maxOutput: 0 });
  await delivery.run({ guard, each });
  if (delivery.steps[0].waiting && !reply.reason) {
    const message = "The code is waiting at receive(), and no reply came. The rest of it has not run.";
    reply.error = { type: "NoReply", message, backtrace: [] };
  }
  reply.warnings.push(...delivery.warnings);
  return reply;
}

async function definitions(processes, request, guard) {
  await load(processes);
  const message = evalMessage('package.loaded["toolkit.definitions"]()');
  const outcome = await processes.deliver(message, { guard, keep: false });
  if (outcome.status !== "ok") return { error: { type: "LuaError", message: failure(outcome), backtrace: [] } };
  return { data: JSON.parse(outcome.result.Output.data).sort((a, b) => (a.name < b.name ? -1 : 1)) };
}

module.exports = { ID, definitions, evaluate };
