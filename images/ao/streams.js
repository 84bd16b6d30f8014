// Lua's `io` streams, which are the worker's own.
"use strict";

const fs = require("node:fs");

// eslint-disable-next-line no-control-regex
const plain = (string) => string.replace(/\x1b\[[0-9;]*m/g, "");

let input = Buffer.alloc(0);

const streams = {
  /** Without aos's colours: where this goes is not known to be a terminal. */
  write(fd, bytes) {
    if (fd !== 1 && fd !== 2) return;
    for (let start = 0; start < bytes.length; ) {
      // In blocks, so that a huge string is never copied whole. None ends in the middle of a colour.
      let end = Math.min(start + (1 << 20), bytes.length);
      const escape = end < bytes.length ? bytes.subarray(end - 16, end).lastIndexOf(0x1b) : -1;
      if (escape >= 0) end += escape - 16;
      const block = bytes.subarray(start, (start = end));
      fs.writeFileSync(fd, block.includes(0x1b) ? Buffer.from(plain(block.toString("latin1")), "latin1") : block);
    }
  },

  read(count) {
    while (input.length < count) {
      const more = Buffer.allocUnsafe(Math.max(count, 65536));
      const length = fs.readSync(0, more);
      if (length === 0) break;
      input = Buffer.concat([input, more.subarray(0, length)]);
    }
    const taken = input.subarray(0, count);
    input = input.subarray(count);
    return taken;
  },

  dropInput() {
    input = Buffer.alloc(0);
  },
};

module.exports = { plain, streams };
