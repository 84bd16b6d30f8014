import { createHash } from "node:crypto";

import { createSigner } from "@permaweb/aoconnect";

const signers = new Map();

/** One for each wallet: aoconnect limits how many may be made in a minute. */
export function signerFor(wallet) {
  if (!signers.has(wallet.n)) signers.set(wallet.n, createSigner(wallet));
  return signers.get(wallet.n);
}

/** A data item's id is the hash of its signature, which follows two bytes of signature type. */
export const idOf = (raw) => createHash("sha256").update(raw.subarray(2, 514)).digest("base64url");
