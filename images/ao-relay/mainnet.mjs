// The relay's operations on a HyperBEAM node, whose URL is `units.node`. aoconnect's mainnet mode makes each request.
//
//   node-sign-spawn    `wallet`, `module`, `scheduler`, `tags`, `data`   Gives the `id`, and posts nothing
//   node-sign-message  `wallet`, `process`, `tags`, `data`               The same
//   node-post                                                            Gives the `process` or the `slot`
//   node-result        `wallet`, `process`, `message` (a slot)

import { connect } from "@permaweb/aoconnect";

import { idOf, signerFor } from "./signing.mjs";

const ID = /^[\w-]{43}$/;

let held = null;

function client({ units, wallet }, fetch, scheduler) {
  // aoconnect falls back on a public node if the address is missing.
  if (!units.node) throw new Error("the node needs an address");
  // In this mode it signs and posts in one call, and always with the global `fetch`.
  globalThis.fetch = fetch;
  // Without the last slash, a path would be joined to the end of the URL's own.
  return connect({ MODE: "mainnet", URL: `${units.node}/`, SCHEDULER: scheduler, signer: signerFor(wallet) });
}

/** A `fetch` that keeps the request for `node-post`. */
async function hold(url, options) {
  held = { url, options };
  return new Response("{}", { headers: { process: "held" } });
}

/** As aos does, so that no two messages have the same content. */
const stamped = (tags, name) => [...tags, { name, value: String(Date.now()) }];
const invalid = (answer) => ({ failure: { kind: "invalid", detail: JSON.stringify(answer).slice(0, 300) } });

export const mainnet = {
  async "node-sign-spawn"(request, transport) {
    held = null;
    const { units, module, scheduler, tags, data } = request;
    const address = (await (await transport.fetchAny(`${units.node}/~meta@1.0/info/address`)).text()).trim();
    if (!ID.test(address)) return { failure: { kind: "no_node" } };
    const spawn = { module, authority: address, tags: stamped(tags, "process-timestamp"), data };
    await client(request, hold, scheduler ?? address).spawn(spawn);
    return { id: idOf(held.options.body) };
  },

  async "node-sign-message"(request) {
    held = null;
    const { process, tags, data } = request;
    await client(request, hold).message({ process, tags: stamped(tags, "message-timestamp"), data });
    return { id: idOf(held.options.body) };
  },

  async "node-post"({ spawn }, transport) {
    const { url, options } = held;
    held = null;
    if (spawn) {
      const process = (await transport.fetchAny(url, options)).headers.get("process");
      return ID.test(process) ? { process } : invalid({ process });
    }
    await transport.fetch(url, options);
    const slot = String(transport.answer?.slot);
    return /^\d{1,18}$/.test(slot) ? { slot } : invalid(transport.answer);
  },

  async "node-result"(request, transport) {
    const { process, message: slot } = request;
    // aoconnect puts the slot only on the path's last step. HyperBEAM gives a tag to every step, and its
    // `compute` answers with the latest state unless it has a slot.
    await client(request, transport.fetch).result({ process, slot, tags: [{ name: "slot", value: slot }] });
    // aoconnect would turn an answer with no result into an empty success.
    const result = transport.answer?.raw;
    return ["Output", "Messages", "Error"].some((key) => result?.[key] !== undefined) ? { result } : invalid(transport.answer);
  },
};
