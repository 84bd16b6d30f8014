// The relay client. Each operation makes one attempt; toolkit/languages/ao/network.py decides what is repeated.
//
//   sign-spawn    `wallet`, `module`, `scheduler`, `tags`, `data`   Gives the `id`, and sends nothing to the MU
//   sign-message  `wallet`, `process`, `tags`, `data`               The same
//   post                                                            Sends what was signed last, at most once
//   result        `process`, `message`
//   dry-run       `process`, `owner`, `tags`, `data`
//
// mainnet.mjs has more, for a HyperBEAM node.
// All take `units`, and answer with `failure` in their data if a unit let them down. Signing is apart from
// sending so that the host knows the id whatever becomes of this process.

import { writeFileSync } from "node:fs";
import { Socket } from "node:net";
import { createInterface } from "node:readline";

import { connect } from "@permaweb/aoconnect";

import { mainnet } from "./mainnet.mjs";
import { idOf, signerFor } from "./signing.mjs";
import { Transport } from "./transport.mjs";

let signed = null;

function client({ mu, cu, graphql }, fetch) {
  // aoconnect falls back on a public host for any address that is missing.
  if (!mu || !cu || !graphql) throw new Error("every unit needs an address");
  return connect({ MODE: "legacy", MU_URL: mu, CU_URL: cu, GRAPHQL_URL: graphql, GATEWAY_URL: graphql, fetch });
}

/** A CU that is still computing answers 202 and a notice, which aoconnect passes on as if it were the result. */
function checked(result, transport) {
  if (transport.status === 202) return { failure: { kind: "busy" } };
  if (["Output", "Messages", "Error"].some((key) => result?.[key] !== undefined)) return { result };
  return { failure: { kind: "invalid", detail: JSON.stringify(result).slice(0, 300) } };
}

const operations = {
  ...mainnet,

  async "sign-spawn"({ units, wallet, module, scheduler, tags, data }, transport) {
    signed = null;
    // aoconnect checks the module, signs and sends in one call, so what it sends is held back here.
    const hold = async (url, options) => {
      if (typeof options.body === "string") return transport.fetch(url, options);
      signed = { id: idOf(options.body), raw: options.body };
      return new Response("{}");
    };
    try {
      await client(units, hold).spawn({ module, scheduler, tags, data, signer: signerFor(wallet) });
    } catch (error) {
      const found = transport.answer?.data?.transactions?.edges?.[0]?.node?.tags;
      const isModule = found?.some?.(({ name, value }) => name === "Type" && value === "Module");
      if (transport.answer && !isModule) return { failure: { kind: "no_module" } };
      throw error;
    }
    return { id: signed.id };
  },

  async "sign-message"({ units, wallet, process, tags, data }, transport) {
    signed = null;
    signed = await client(units, transport.fetch).signMessage({ process, tags, data, signer: signerFor(wallet) });
    return { id: signed.id };
  },

  async post({ units }, transport) {
    const item = signed;
    signed = null;
    await client(units, transport.fetch).sendSignedMessage(item);
    // An MU that hands a spawn to HyperBEAM answers with another id for the process.
    return { process: transport.answer?.processId };
  },

  async result({ units, process, message }, transport) {
    return checked(await client(units, transport.fetch).result({ process, message }), transport);
  },

  async "dry-run"({ units, process, owner, tags, data }, transport) {
    // With no data, aoconnect would send "1234" here, and one space in a real message.
    const message = { process, Owner: owner, From: owner, tags, data: data || " " };
    return checked(await client(units, transport.fetch).dryrun(message), transport);
  },
};

async function answer(request, signal) {
  const fail = (message) => ({ error: { type: "RelayError", message, backtrace: [] } });
  if (!Object.hasOwn(operations, request.op)) return fail(`The relay has no operation "${request.op}".`);
  const transport = new Transport(signal);
  try {
    return { data: await operations[request.op](request, transport) };
  } catch (error) {
    if (transport.failure) return { data: { failure: transport.failure } };
    // A library's message may quote what it was given.
    return fail(request.wallet ? "The message could not be signed." : String(error?.message));
  }
}

const reply = (id, body) => writeFileSync(4, `\n${id} ${JSON.stringify(body)}\n`);
const lines = (fd) => createInterface({ input: new Socket({ fd, writable: false }) });

let current = null;
lines(5).on("line", (line) => {
  if (Number(line) === current?.id) current.controller.abort();
});
reply(0, {});
for await (const line of lines(3)) {
  const request = JSON.parse(line);
  current = { id: request.id, controller: new AbortController() };
  reply(request.id, await answer(request, current.controller.signal));
}
process.exit(0);
