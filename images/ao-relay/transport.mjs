// The `fetch` that aoconnect is given. aoconnect takes an error page for a result and turns network errors
// into "{}", so what really happened is recorded here.

// mainnet.mjs replaces the global one.
const { fetch } = globalThis;

const MAX_BODY = 8 << 20;
// These come before a byte of the request has left.
const NOT_CONNECTED = /^(ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ERR_SSL_WRONG_VERSION_NUMBER|ERR_TLS_CERT_ALTNAME_INVALID)$|CERT/;

function neverConnected(cause) {
  if (cause?.errors) return cause.errors.every(neverConnected);
  return cause?.syscall === "connect" || cause?.message === "bad port" || NOT_CONNECTED.test(cause?.code ?? "");
}

async function readBody(response) {
  const chunks = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    if ((size += chunk.length) > MAX_BODY) return null;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

function parse(body) {
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}

export class Transport {
  /** What went wrong: `kind` (unreachable, broken, status, oversized or invalid), `detail`, `status`, `retry_after`. */
  failure = null;
  /** The HTTP status and the JSON of the last good answer. */
  status = null;
  answer = null;
  #signal;

  constructor(signal) {
    this.#signal = signal;
  }

  #fail(failure) {
    this.failure = failure;
    throw new Error(failure.kind);
  }

  /** Takes only JSON for an answer. */
  fetch = async (url, options) => {
    const body = await (await this.fetchAny(url, options)).text();
    if (this.answer === undefined) this.#fail({ kind: "invalid", detail: body.slice(0, 300) });
    return new Response(body);
  };

  async fetchAny(url, options) {
    let response, body;
    try {
      response = await fetch(url, { ...options, signal: this.#signal });
      body = await readBody(response);
    } catch (error) {
      const { cause = error } = error;
      this.#fail({ kind: neverConnected(cause) ? "unreachable" : "broken", detail: String(cause.code || cause.message) });
    }
    if (body === null) this.#fail({ kind: "oversized", detail: `more than ${MAX_BODY >> 20} MiB` });
    const json = parse(body);
    if (!response.ok) {
      const detail = (typeof json?.error === "string" ? json.error : body).slice(0, 300);
      const wait = Number(response.headers.get("retry-after")) || 0;
      this.#fail({ kind: "status", status: response.status, detail, retry_after: wait });
    }
    this.status = response.status;
    this.answer = json;
    return new Response(body, { headers: response.headers });
  }
}
